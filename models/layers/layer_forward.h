#pragma once

#include "models/layers/parts.h"
#include "ops/backend.h"

namespace tarn {

// The parts of a layer that work on each token by itself. `x` is the residual stream, to which they add.
class LayerForward {
 public:
  // `lora_mask` says which adapters each row uses.
  LayerForward(Backend& ops, Tensor lora_mask) : ops_(ops), lora_mask_(lora_mask) {}

  // Their outputs, side by side.
  template <class... Projections>
  Floats project(Tensor input, const Projections&... projections) const {
    Floats out = ops_.linear(input, {&projections.base...});
    Index first = 0;
    ((add_loras(input, projections, Tensor(out).col_range(first, projections.base.weights.rows)),
      first += projections.base.weights.rows),
     ...);
    return out;
  }

  // Everything after attention, or another mixer. It overwrites `attn_output` and `per_layer_input`.
  void finish_layer(const Layer& layer, Tensor attn_output, Tensor per_layer_input, Tensor x) const;

 private:
  void add_loras(Tensor input, const Projection& projection, Tensor sum) const;
  void add_projected(Tensor input, const Projection& projection, const Norm& post_norm, Tensor x) const;
  Floats gate_up(Tensor input, const Mlp& mlp) const;

  void add_mixer_output(const Layer& layer, Tensor attn_output, Tensor x) const;
  void add_feed_forward(const Mlp& mlp, Tensor normed, const Norm& post_norm, Tensor x) const;
  void add_feed_forward(const MoeBlock& moe, Tensor normed, const Norm& post_norm, Tensor x) const;
  void add_feed_forward(const SharedExpertMoe& block, Tensor normed, const Norm& post_norm, Tensor x) const;
  void add_feed_forward(const ParallelMoe& block, Tensor normed, const Norm& post_norm, Tensor x) const;

  Backend& ops_;
  Tensor lora_mask_;
};

}  // namespace tarn
