#pragma once

#include "models/checkpoint/config.h"
#include "models/layers/parts.h"
#include "ops/backend.h"

namespace tarn {

// Runs a batch through a decoder's layers: all that lies between the embedding and the final norm.
class LayerStack {
 public:
  struct Inputs {
    Tensor x;                 // the residual stream
    Tensor per_layer_inputs;  // of all layers side by side; most models have none
    Tensor lora_mask;         // as LayerForward takes it
  };

  // Is called within the back end's step, to fill `x` and `per_layer_inputs`.
  using Embed = FunctionRef<void(const Inputs&)>;

  // The config, the weights and the back end must outlive it.
  LayerStack(const ModelConfig& config, const StackWeights& weights, Index num_adapters, Backend& backend)
      : config_(config),
        weights_(weights),
        num_adapters_(num_adapters),
        first_kv_shared_layer_(config.num_layers() - config.num_kv_shared_layers()),
        ops_(backend) {}
  // Its owner holds the weights, so a copy or a move of both would leave it with the old ones.
  LayerStack(const LayerStack&) = delete;
  LayerStack& operator=(const LayerStack&) = delete;

  // As Decoder::forward.
  Floats forward(const Batch& batch, Embed embed, FunctionRef<void(Index layer)> before_layer) const;

 private:
  struct Pass;

  Floats run_step(const Batch& batch, Index rows, Embed embed, FunctionRef<void(Index layer)> before_layer) const;
  Floats run_layers(const Pass& pass, Index first, Index end, FunctionRef<void(Index layer)> before_layer) const;
  void start_layer(Index index, const Pass& pass) const;
  void attend(Index index, const Pass& pass) const;
  Floats finish_outputs(Index last, const Pass& pass) const;
  Floats gather(Tensor all, const Batch& batch) const;
  const Attention& kv_source_of(Index index) const;

  const ModelConfig& config_;
  const StackWeights& weights_;
  Index num_adapters_;
  Index first_kv_shared_layer_;  // the number of layers, if there is none
  Backend& ops_;
  mutable Batch output_batch_;  // a batch's output rows; kept, so that steps need not touch the heap
};

}  // namespace tarn
