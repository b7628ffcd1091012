#include "models/layers/layer_forward.h"

namespace tarn {

void LayerForward::finish_layer(const Layer& layer, Tensor attn_output, Tensor per_layer_input, Tensor x) const {
  add_mixer_output(layer, attn_output, x);
  const FeedForward& ffn = layer.feed_forward;
  std::visit([&](const auto& block) { add_feed_forward(block, ops_.rms_norm(x, ffn.pre_norm), ffn.post_norm, x); },
             ffn.block);
  if (const std::optional<PerLayerInput>& input = layer.per_layer_input) {
    ops_.act_and_mul(project(x, input->gate_proj), input->activation, per_layer_input);
    add_projected(per_layer_input, input->out_proj, input->post_norm, x);
  }
  if (layer.output_scale != 1) ops_.scale(layer.output_scale, x);
}

void LayerForward::add_loras(Tensor input, const Projection& projection, Tensor sum) const {
  for (const LoraWeights& lora : projection.loras) ops_.add_lora(input, lora, lora_mask_, sum);
}

void LayerForward::add_projected(Tensor input, const Projection& projection, const Norm& post_norm, Tensor x) const {
  if (!post_norm.empty()) return ops_.add_rms_norm(project(input, projection), post_norm, x);
  ops_.add_linear(input, projection.base, x);
  add_loras(input, projection, x);
}

// LoRAs rule out the fused kernel. Both ways give the same bits to a row that uses no adapter.
Floats LayerForward::gate_up(Tensor input, const Mlp& mlp) const {
  if (mlp.gate_proj.loras.empty() && mlp.up_proj.loras.empty())
    return ops_.fused_gate_up(input, mlp.gate_proj.base, mlp.up_proj.base, mlp.activation);
  Floats hidden = project(input, mlp.up_proj);
  ops_.act_and_mul(project(input, mlp.gate_proj), mlp.activation, hidden);
  return hidden;
}

void LayerForward::add_mixer_output(const Layer& layer, Tensor attn_output, Tensor x) const {
  const MixerOutput& output = layer.mixer_output;
  Floats normed;
  if (!output.head_norm.empty()) {
    normed = ops_.rms_norm(attn_output.in_rows_of(output.head_norm.weight.size()), output.head_norm);
    attn_output = Tensor(normed).in_rows_of(attn_output.cols);
  }
  // Normalizing the input a second time is cheaper than carrying the gates from one graph segment to the next.
  if (!output.gate_proj.empty())
    ops_.act_and_mul(project(ops_.rms_norm(x, layer.mixer_norm), output.gate_proj), output.gate_activation,
                     attn_output);
  add_projected(attn_output, output.out_proj, output.post_norm, x);
}

void LayerForward::add_feed_forward(const Mlp& mlp, Tensor normed, const Norm& post_norm, Tensor x) const {
  add_projected(gate_up(normed, mlp), mlp.down_proj, post_norm, x);
}

void LayerForward::add_feed_forward(const MoeBlock& moe, Tensor normed, const Norm& /*post_norm*/, Tensor x) const {
  ops_.fused_moe(normed, ops_.linear(normed, {&moe.router}), moe.experts, moe.activation, x);
}

void LayerForward::add_feed_forward(const SharedExpertMoe& block, Tensor normed, const Norm& post_norm,
                                    Tensor x) const {
  add_feed_forward(block.moe, normed, post_norm, x);
  const Floats hidden = gate_up(normed, block.shared_expert);
  if (!block.shared_expert_gate.weights.empty())
    ops_.act_and_mul(ops_.linear(normed, {&block.shared_expert_gate}), kSigmoid, hidden);
  add_projected(hidden, block.shared_expert.down_proj, post_norm, x);
}

void LayerForward::add_feed_forward(const ParallelMoe& block, Tensor normed, const Norm& post_norm, Tensor x) const {
  const Floats sum = ops_.zeros(x.rows, x.cols);
  add_feed_forward(block.mlp, normed, block.mlp_post_norm, sum);
  const Floats routed = ops_.zeros(x.rows, x.cols);
  const Floats logits = ops_.linear(ops_.rms_norm(x, block.router_norm), {&block.moe.router});
  ops_.fused_moe(ops_.rms_norm(x, block.moe_pre_norm), logits, block.moe.experts, block.moe.activation, routed);
  ops_.add_rms_norm(routed, block.moe_post_norm, sum);
  ops_.add_rms_norm(sum, post_norm, x);
}

}  // namespace tarn
