#pragma once

#include "models/layers/parts.h"
#include "ops/backend.h"

namespace tarn {

// All that a layer does to each row by itself. `x` is the residual stream, to which a branch adds.
class LayerForward {
 public:
  // `marks` say which adapters each row uses.
  LayerForward(Backend& ops, Activation activation, Tensor lora_mask)
      : ops_(ops), activation_(activation), lora_mask_(lora_mask) {}

  // Their outputs, side by side.
  template <class... Projections>
  Floats project(Tensor input, const Projections&... projections) const {
    Floats out = ops_.linear(input, {&projections.base...});
    Index first = 0;
    ((add_changes(input, projections, Tensor(out).col_range(first, projections.base.weights.rows)),
      first += projections.base.weights.rows),
     ...);
    return out;
  }

  // Everything after attention or the recurrence, which gave `mixed`. It spoils that and `input`, the layer's own.
  void finish_layer(const Layer& layer, Tensor mixed, Tensor input, Tensor x) const;

 private:
  void add_changes(Tensor input, const Projection& projection, Tensor sum) const;
  void add_projected(Tensor input, const Projection& projection, const Norm& norm, Tensor x) const;
  Floats hidden_of(Tensor input, const Mlp& dense) const;

  void add_mixed(const Layer& layer, Tensor mixed, Tensor x) const;
  void add_feed_forward(const Mlp& dense, Tensor normed, const Norm& after, Tensor x) const;
  void add_feed_forward(const MoeBlock& routed, Tensor normed, const Norm& after, Tensor x) const;
  void add_feed_forward(const SharedExpertMoe& both, Tensor normed, const Norm& after, Tensor x) const;
  void add_feed_forward(const ParallelMoe& both, Tensor normed, const Norm& after, Tensor x) const;

  Backend& ops_;
  Activation activation_;
  Tensor lora_mask_;
};

}  // namespace tarn
