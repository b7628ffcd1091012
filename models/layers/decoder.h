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
        num_adapters_(std::ssize(checkpoint.adapters)),
        first_kv_shared_layer_(config_.num_layers() - config_.num_kv_shared_layers()),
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
  const Attention& kv_source_of(Index index) const;

  const ModelConfig& config_;
  Index num_adapters_;
  Index first_kv_shared_layer_;  // the number of layers, if there is none
  Backend& ops_;
  Weights weights_;
  mutable Batch output_batch_;  // a batch's output rows; kept, so that steps need not touch the heap
};

}  // namespace tarn
