#pragma once

#include "models/layers/layer_forward.h"
#include "models/layers/weights.h"

namespace tarn {

// The transformer, for every family.
class Decoder {
 public:
  // The checkpoint and the back end must outlive it.
  Decoder(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend)
      : config_(checkpoint.config),
        adapters_(std::ssize(checkpoint.adapters)),
        ops_(backend),
        weights_(load_weights(checkpoint, options, backend)) {}

  const ModelConfig& config() const { return config_; }
  Backend& backend() const { return ops_; }

  // Adds the batch to its sequences' caches, and returns the last hidden state of each output row. Rows of
  // padding may follow.
  Floats forward(const Batch& batch, FunctionRef<void(Index layer)> before_layer) const;

  Floats logits(Tensor hidden) const;

 private:
  struct Pass;

  Floats run_layers(const Pass& pass, Index first, Index end, FunctionRef<void(Index layer)> before_layer) const;
  Floats run_step(const Batch& batch, Index rows, FunctionRef<void(Index layer)> before_layer) const;
  void embed(const Pass& pass) const;
  void start_layer(Index index, const Pass& pass) const;
  void attend(Index index, const Pass& pass) const;
  Floats finish_outputs(Index last, const Pass& pass) const;
  Floats gather(Tensor all, const Batch& batch) const;
  const Attention& source_of(Index index) const;
  LayerForward branches_for(Tensor lora_mask) const { return {ops_, config_.family->activation, lora_mask}; }

  const ModelConfig& config_;
  Index adapters_;
  Backend& ops_;
  Weights weights_;
  mutable Batch narrowed_;  // kept, so that steps need not touch the heap
};

}  // namespace tarn
