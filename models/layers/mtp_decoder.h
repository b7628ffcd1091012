#pragma once

#include "models/layers/decoder.h"

namespace tarn {

// A multi-token prediction (MTP) layer, as Qwen3.5 has it. From the target model's hidden state at one position and the
// token at the next, it predicts the token after that:
//
//   output = norm(layer(W [norm(embedding(token)), norm(hidden)]))
//
// The target's LM head turns that into logits. To predict further, the output takes the place of the hidden state.
class MtpDecoder {
 public:
  // Loads `model.mtp`, which must be there. `target` is that model's decoder. The back end is on the same device, but
  // must capture no graphs: those know of one model only. All must outlive it.
  MtpDecoder(const Checkpoint& model, const WeightOptions& options, const Decoder& target, Backend& backend);

  const ModelConfig& config() const { return config_; }
  Backend& backend() const { return ops_; }

  // The weights that predicting a token needs, the LM head included, over those of the target.
  double relative_size() const { return relative_size_; }

  // Applies the target's final norm to what its forward() returned. Those are the hidden states that the layer takes.
  Floats target_states(Tensor hidden) const { return ops_.rms_norm(hidden, target_.output_norm); }

  // Adds the batch to the layer's own KV cache. `states` has a row for each token: the state that predicted it. Returns
  // the output of each output row; without any, only keys and values are computed.
  Floats forward(const Batch& batch, Tensor states) const;

  Floats logits(Tensor outputs) const;

 private:
  void embed(const Batch& batch, Tensor states, Tensor x) const;

  const ModelConfig& config_;
  const Weights& target_;
  double relative_size_;
  Backend& ops_;
  MtpWeights weights_;
  LayerStack stack_;
};

}  // namespace tarn
