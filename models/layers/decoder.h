#pragma once

#include "models/layers/layer_stack.h"
#include "models/layers/weights.h"

namespace tarn {

// The transformer, for every family.
class Decoder {
 public:
  // The checkpoint and the back end must outlive it.
  Decoder(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend)
      : config_(checkpoint.config),
        ops_(backend),
        weights_(load_weights(checkpoint, options, backend)),
        stack_(config_, weights_.stack, std::ssize(checkpoint.adapters), backend) {}

  const ModelConfig& config() const { return config_; }
  const Weights& weights() const { return weights_; }
  Backend& backend() const { return ops_; }

  // Adds the batch to its sequences' caches, and returns the last hidden state of each output row. Rows of
  // padding may follow.
  Floats forward(const Batch& batch, FunctionRef<void(Index layer)> before_layer) const;

  Floats logits(Tensor hidden) const;

 private:
  void embed(const Batch& batch, const LayerStack::Inputs& inputs) const;

  const ModelConfig& config_;
  Backend& ops_;
  Weights weights_;
  LayerStack stack_;
};

}  // namespace tarn
