#include "models/layers/decoder.h"

#include <cmath>

#include "models/layers/layer_forward.h"

namespace tarn {

Floats Decoder::forward(const Batch& batch, FunctionRef<void(Index layer)> before_layer) const {
  const auto embed_batch = [&](const LayerStack::Inputs& inputs) { embed(batch, inputs); };
  return stack_.forward(batch, embed_batch, before_layer);
}

Floats Decoder::logits(Tensor hidden) const {
  Floats out;
  ops_.parallel_region([&] {
    out = ops_.linear(ops_.rms_norm(hidden, weights_.output_norm), {&weights_.output});
    if (config_.logit_softcap > 0) ops_.soft_cap(static_cast<float>(config_.logit_softcap), out);
  });
  return out;
}

void Decoder::embed(const Batch& batch, const LayerStack::Inputs& inputs) const {
  const float scale = config_.scale_embeddings ? std::sqrt(static_cast<float>(config_.hidden_size)) : 1;
  // The residual stream is kept divided by its multiplier; see Describer::stream_norm.
  const auto multiplier = static_cast<float>(config_.multipliers.embedding / config_.multipliers.residual);
  ops_.embed(weights_.embedding(), scale * multiplier, batch, inputs.x);
  if (const std::optional<PerLayerEmbedding>& embedding = weights_.per_layer_embedding) {
    const auto by_layer = [&](Tensor all) { return all.in_rows_of(config_.per_layer_input_size); };
    ops_.embed(embedding->table, embedding->table_scale, batch, inputs.per_layer_inputs);
    ops_.add_rms_norm(by_layer(LayerForward(ops_, inputs.lora_mask).project(inputs.x, embedding->projection)),
                      embedding->norm, by_layer(inputs.per_layer_inputs));
  }
}

}  // namespace tarn
