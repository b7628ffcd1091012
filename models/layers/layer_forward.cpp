#include "models/layers/layer_forward.h"

namespace tarn {

void LayerForward::finish_layer(const Layer& layer, Tensor mixed, Tensor input, Tensor x) const {
  add_mixed(layer, mixed, x);
  const FeedForward& ffn = layer.feed_forward;
  std::visit([&](const auto& kind) { add_feed_forward(kind, ops_.rms_norm(x, ffn.before), ffn.after, x); }, ffn.kind);
  if (layer.input) {
    ops_.act_and_mul(project(x, layer.input->gate), activation_, input);
    add_projected(input, layer.input->projection, layer.input->norm, x);
  }
  if (layer.scale != 1) ops_.scale(layer.scale, x);
}

void LayerForward::add_changes(Tensor input, const Projection& projection, Tensor sum) const {
  for (const LoraWeights& change : projection.loras) ops_.add_lora(input, change, lora_mask_, sum);
}

void LayerForward::add_projected(Tensor input, const Projection& projection, const Norm& norm, Tensor x) const {
  if (!norm.empty()) return ops_.add_rms_norm(project(input, projection), norm, x);
  ops_.add_linear(input, projection.base, x);
  add_changes(input, projection, x);
}

// Both ways give the same bits to a row that uses no adapter.
Floats LayerForward::hidden_of(Tensor input, const Mlp& dense) const {
  if (dense.gate.loras.empty() && dense.up.loras.empty())
    return ops_.fused_gate_up(input, dense.gate.base, dense.up.base, activation_);
  Floats hidden = project(input, dense.up);
  ops_.act_and_mul(project(input, dense.gate), activation_, hidden);
  return hidden;
}

void LayerForward::add_mixed(const Layer& layer, Tensor mixed, Tensor x) const {
  const MixerOutput& output = layer.mixer_output;
  Floats normed;
  if (!output.head_norm.empty()) {
    normed = ops_.rms_norm(mixed.in_rows_of(output.head_norm.weight.size()), output.head_norm);
    mixed = Tensor(normed).in_rows_of(mixed.cols);
  }
  // Normalizing the input a second time is cheaper than carrying the gates across the edge of a piece.
  if (!output.gate.empty())
    ops_.act_and_mul(project(ops_.rms_norm(x, layer.mixer_norm), output.gate), output.gating, mixed);
  add_projected(mixed, output.projection, output.norm, x);
}

void LayerForward::add_feed_forward(const Mlp& dense, Tensor normed, const Norm& after, Tensor x) const {
  add_projected(hidden_of(normed, dense), dense.down, after, x);
}

void LayerForward::add_feed_forward(const MoeBlock& routed, Tensor normed, const Norm& /*after*/, Tensor x) const {
  ops_.fused_moe(normed, ops_.linear(normed, {&routed.router}), routed.experts, activation_, x);
}

void LayerForward::add_feed_forward(const SharedExpertMoe& both, Tensor normed, const Norm& after, Tensor x) const {
  add_feed_forward(both.routed, normed, after, x);
  const Floats hidden = hidden_of(normed, both.dense);
  ops_.act_and_mul(ops_.linear(normed, {&both.dense_gate}), kSigmoid, hidden);
  add_projected(hidden, both.dense.down, after, x);
}

void LayerForward::add_feed_forward(const ParallelMoe& both, Tensor normed, const Norm& after, Tensor x) const {
  const Floats sum = ops_.zeros(x.rows, x.cols);
  add_feed_forward(both.dense, normed, both.after_dense, sum);
  const Floats routed = ops_.zeros(x.rows, x.cols);
  const Floats logits = ops_.linear(ops_.rms_norm(x, both.router_norm), {&both.routed.router});
  ops_.fused_moe(ops_.rms_norm(x, both.before_routed), logits, both.routed.experts, activation_, routed);
  ops_.add_rms_norm(routed, both.after_routed, sum);
  ops_.add_rms_norm(sum, after, x);
}

}  // namespace tarn
