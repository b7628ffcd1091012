#include "models/families/family.h"

// Qwen3-Next: as Qwen3.5's MoE models, but its files group a delta net's value heads, and the rows of its input
// projections, by key head.
namespace tarn::qwen3next {
namespace {

ModelConfig read(const ConfigReader& in) {
  if (!in.integers({.hf = "mlp_only_layers"}).empty() || in.integer({.hf = "decoder_sparse_step"}, 1) != 1)
    throw Error("layers without experts (mlp_only_layers, decoder_sparse_step) are not supported in Qwen3-Next",
                "use another model");
  ModelConfig config = read_delta_net_hybrid(in, keys::kSharedExpertSize);
  read_moe(in, config, MoeKind::kSharedExpert, read_norm_topk_prob(in));
  for (LayerConfig& layer : config.layers) {
    if (auto* net = std::get_if<GatedDeltaNetConfig>(&layer.mixer)) net->groups_value_heads = true;
  }
  return config;
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "qwen3next",
           .hf_types = {{"qwen3_next", R"({"head_dim": 256, "partial_rotary_factor": 0.25, "norm_topk_prob": true})"}},
           .read = read,
           .write = write_delta_net_hybrid,
           .supports_moe = true,
           .supports_mtp = true,
           .layout = {.gguf_ffn_norm = "post_attention_norm",
                      .hf_renamings = {kKeepPostAttentionNorm,
                                       {".linear_attn.in_proj_qkvz.", ".ssm_in."},
                                       {".linear_attn.in_proj_ba.", ".ssm_ba."}},
                      .hf_norm_offset = 1}}};
}

}  // namespace tarn::qwen3next
