#pragma once

#include "models/layers/parts.h"
#include "ops/backend.h"

namespace tarn {

// All that a layer does to each row by itself. `x` is the residual stream, to which a branch adds.
class Branches {
 public:
  // `marks` say which adapters each row uses.
  Branches(Backend& ops, Activation activation, Tensor marks) : ops_(ops), activation_(activation), marks_(marks) {}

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
  Floats hidden_of(Tensor input, const Dense& dense) const;

  void add_mixed(const Layer& layer, Tensor mixed, Tensor x) const;
  void add_feed_forward(const Dense& dense, Tensor normed, const Norm& after, Tensor x) const;
  void add_feed_forward(const Routed& routed, Tensor normed, const Norm& after, Tensor x) const;
  void add_feed_forward(const RoutedWithGatedDense& both, Tensor normed, const Norm& after, Tensor x) const;
  void add_feed_forward(const RoutedBesideDense& both, Tensor normed, const Norm& after, Tensor x) const;

  Backend& ops_;
  Activation activation_;
  Tensor marks_;
};

}  // namespace tarn
