#include "models/io/hf/hf_tensors.h"

#include "core/strings.h"
#include "models/checkpoint/rearranged.h"

namespace tarn {
namespace {

constexpr auto kOtherModalities =
    std::to_array<std::string_view>({"vision_tower.", "visual.", "multi_modal_projector.", "embed_vision.",
                                     "vision_embedder.", "audio_tower.", "embed_audio."});

// Each is applied to the result of those before it.
constexpr auto kRenamings = std::to_array<Renaming>({
    {"model.embed_tokens.", "token_embd."},
    {"model.embed_tokens_per_layer.", "per_layer_token_embd."},
    {"model.per_layer_model_projection.", "per_layer_model_proj."},
    {"model.per_layer_projection_norm.", "per_layer_proj_norm."},
    {"model.norm.", "output_norm."},
    {"lm_head.", "output."},
    {"model.layers.", "blk."},

    {".input_layernorm.", ".attn_norm."},
    {".post_attention_layernorm.", ".ffn_norm."},
    {".pre_feedforward_layernorm.", ".ffn_norm."},
    {"_feedforward_layernorm", "_ffw_norm"},
    {".per_layer_input_gate.", ".inp_gate."},
    {".per_layer_projection.", ".proj."},
    {".post_per_layer_input_norm.", ".post_norm."},
    {".layer_scalar", ".layer_output_scale.weight"},

    {".self_attn.q_proj.", ".attn_q."},
    {".self_attn.k_proj.", ".attn_k."},
    {".self_attn.v_proj.", ".attn_v."},
    {".self_attn.q_norm.", ".attn_q_norm."},
    {".self_attn.k_norm.", ".attn_k_norm."},
    {".self_attn.o_proj.", ".attn_output."},
    {".self_attn.qkv_proj.", ".attn_qkv."},
    {".self_attn.sinks", ".attn_sinks.weight"},

    {".linear_attn.in_proj_qkv.", ".attn_qkv."},
    {".linear_attn.in_proj_z.", ".attn_gate."},
    {".linear_attn.in_proj_b.", ".ssm_beta."},
    {".linear_attn.in_proj_a.", ".ssm_alpha."},
    {".linear_attn.out_proj.", ".ssm_out."},
    {".linear_attn.A_log", ".ssm_a"},
    {".linear_attn.dt_bias", ".ssm_dt.bias"},
    {".linear_attn.", ".ssm_"},

    {".block_sparse_moe.", ".mlp."},
    {".mlp.gate.", ".ffn_gate_inp."},
    {".mlp.router.", ".ffn_gate_inp."},
    {".router.proj.", ".ffn_gate_inp."},
    {".router.scale", ".ffn_gate_inp.scale"},
    {".router.per_expert_scale", ".ffn_down_exps.scale"},
    {".mlp.", "."},
    {".shared_expert_gate.", ".ffn_gate_inp_shexp."},
    {".shared_expert.gate_proj.", ".ffn_gate_shexp."},
    {".shared_expert.up_proj.", ".ffn_up_shexp."},
    {".shared_expert.down_proj.", ".ffn_down_shexp."},
    {".gate_up_proj.", ".ffn_up."},
    {".gate_proj.", ".ffn_gate."},
    {".up_proj.", ".ffn_up."},
    {".down_proj.", ".ffn_down."},
    {".w1.", ".ffn_gate."},
    {".w2.", ".ffn_down."},
    {".w3.", ".ffn_up."},
});

// All of a layer's experts in one tensor.
constexpr auto kStacks = std::to_array<Renaming>(
    {{".experts.gate_up_proj", ".ffn_gate_up_exps.weight"}, {".experts.down_proj", ".ffn_down_exps.weight"}});

// The start of a name in the MTP layer, and what that would be in the first layer of a model.
constexpr auto kMtpPrefixes = std::to_array<Renaming>({
    {"mtp.layers.0.", "model.layers.0."},
    {"mtp.pre_fc_norm_embedding.", "model.layers.0.nextn.enorm."},
    {"mtp.pre_fc_norm_hidden.", "model.layers.0.nextn.hnorm."},
    {"mtp.fc.", "model.layers.0.nextn.eh_proj."},
    {"mtp.norm.", "model.layers.0.nextn.shared_head_norm."},
});

std::string_view without_model_prefix(std::string_view name) {
  return name.substr(name.starts_with("model.") ? name.find('.') + 1 : 0);
}

// For value heads of `size` rows or columns each, which start at `first`.
Order value_head_order(const GatedDeltaNetConfig& shape, Index first, Index size) {
  return [=](Index place) {
    if (place < first) return place;
    const Index head = (place - first) / size;
    const Index grouped = head % shape.num_key_heads * shape.group_size() + head / shape.num_key_heads;
    return place + (grouped - head) * size;
  };
}

// The delta net that this tensor belongs to, if the two formats order its value heads differently.
const GatedDeltaNetConfig* reordered_delta_net(const ModelConfig& config, std::string_view name) {
  const LayerConfig* layer = layer_config_of(config, name);
  const GatedDeltaNetConfig* net = layer != nullptr ? layer->delta_net() : nullptr;
  return net != nullptr && !net->groups_value_heads && net->group_size() > 1 ? net : nullptr;
}

}  // namespace

std::optional<std::string> gguf_name(std::string name, const FileLayout& layout) {
  name = replace_all(name, "language_model.", "");
  const std::string_view part = without_model_prefix(name);
  // Old checkpoints store RoPE's frequencies, which follow from the config. The MTP layer is read apart.
  if (name.ends_with(".rotary_emb.inv_freq") || part.starts_with("mtp.") ||
      std::ranges::any_of(kOtherModalities, [&](std::string_view prefix) { return part.starts_with(prefix); }))
    return {};
  for (const auto& [theirs, ours] : layout.hf_renamings) name = replace_all(name, theirs, ours);
  for (const auto& [theirs, ours] : kRenamings) name = replace_all(name, theirs, ours);
  for (const auto& [theirs, ours] : kStacks) {
    if (!layout.hf_transposes_experts && name.ends_with(theirs)) name = replace_all(name, theirs, ours);
  }
  return name;
}

TensorMap mtp_as_first_layer(const TensorMap& tensors) {
  TensorMap renamed;
  for (const auto& [name, tensor] : tensors) {
    const std::string_view part = without_model_prefix(name);
    for (const auto& [theirs, ours] : kMtpPrefixes) {
      if (part.starts_with(theirs)) renamed.emplace(std::string(ours).append(part.substr(theirs.size())), tensor);
    }
  }
  return renamed;
}

StoredTensor with_rows_in_order(const ModelConfig& config, std::string_view name, const StoredTensor& tensor) {
  const GatedDeltaNetConfig* net = reordered_delta_net(config, name);
  if (net == nullptr) return tensor;
  const auto ordered = [&](Index first, Index size) {
    return picked_rows(tensor, tensor.rows, value_head_order(*net, first, size));
  };
  if (name.ends_with(".attn_qkv.weight") || name.ends_with(kConv1d))
    return ordered(2 * net->key_cols(), net->value_head_dim);
  if (name.ends_with(".attn_gate.weight")) return ordered(0, net->value_head_dim);
  for (const char* of_heads : {".ssm_beta.weight", ".ssm_alpha.weight", ".ssm_a", ".ssm_dt.bias"}) {
    if (name.ends_with(of_heads)) return ordered(0, 1);
  }
  return tensor;
}

StoredTensor with_cols_in_order(const ModelConfig& config, std::string_view name, const StoredTensor& tensor) {
  const GatedDeltaNetConfig* net = reordered_delta_net(config, name);
  if (net == nullptr || !name.ends_with(".ssm_out.weight")) return tensor;
  return picked_cols(tensor, value_head_order(*net, 0, net->value_head_dim));
}

}  // namespace tarn
