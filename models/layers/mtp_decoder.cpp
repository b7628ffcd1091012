#include "models/layers/mtp_decoder.h"

namespace tarn {

MtpDecoder::MtpDecoder(const Checkpoint& model, const WeightOptions& options, const Decoder& target, Backend& backend)
    : config_(model.mtp->config),
      target_(target.weights()),
      relative_size_(static_cast<double>(model.mtp->parameters() + config_.vocab_size * config_.hidden_size) /
                     static_cast<double>(model.parameters())),
      ops_(backend),
      weights_(load_mtp_weights(model, options, backend)),
      stack_(config_, weights_.stack, /*num_adapters=*/0, backend) {}

Floats MtpDecoder::forward(const Batch& batch, Tensor states) const {
  const auto embed_batch = [&](const LayerStack::Inputs& inputs) { embed(batch, states, inputs.x); };
  const Floats x = stack_.forward(batch, embed_batch, [](Index /*layer*/) {});
  return batch.output_rows.empty() ? Floats() : ops_.rms_norm(x, weights_.output_norm);
}

Floats MtpDecoder::logits(Tensor outputs) const {
  Floats out;
  ops_.parallel_region([&] { out = ops_.linear(outputs, {&target_.output}); });
  return out;
}

// Adding to zeros puts a result where it is wanted, so that back ends need no operation that concatenates.
void MtpDecoder::embed(const Batch& batch, Tensor states, Tensor x) const {
  const Floats both = ops_.zeros(x.rows, 2 * x.cols);
  ops_.embed(target_.embedding(), 1, batch, x);
  ops_.add_rms_norm(x, weights_.embedding_norm, Tensor(both).col_range(0, x.cols));
  ops_.add_rms_norm(states, weights_.hidden_norm, Tensor(both).col_range(x.cols, x.cols));
  ops_.scale(0, x);
  ops_.add_linear(both, weights_.input_proj, x);
}

}  // namespace tarn
