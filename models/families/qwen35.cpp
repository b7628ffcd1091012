#include "models/families/family.h"

// Qwen3.5: three gated delta nets to each layer of gated attention. Its MoE models have a shared expert.
namespace tarn::qwen35 {
namespace {

ModelConfig read_hybrid(const ConfigReader& in, ConfigKey intermediate_size) {
  ModelConfig config = read_dense_decoder(in, intermediate_size);
  for (LayerConfig& layer : config.layers) layer.attention()->qk_norm = layer.attention()->gated = true;
  read_delta_nets(in, config, /*period=*/4);
  read_sliding_window(in, config);
  read_rope(in, config, {.allows_partial = true});
  return config;
}

ModelConfig read_dense(const ConfigReader& in) { return read_hybrid(in, keys::kIntermediateSize); }

ModelConfig read_with_experts(const ConfigReader& in) {
  ModelConfig config = read_hybrid(in, keys::kSharedExpertSize);
  read_moe(in, config, MoeKind::kSharedExpert);
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out);
  write_delta_nets(config, out);
  // M-RoPE: how an image's three coordinates share the frequencies. Text does not depend on it, but other programs
  // require the key.
  out.integers({.gguf = "rope.dimension_sections"}, {11, 11, 10, 0});
}

}  // namespace

std::vector<Family> describe() {
  const Family dense = {
      .name = "qwen35",
      .aliases = {"qwen3_5"},
      .read = read_dense,
      .write = write,
      .supports_mtp = true,
      .layout = {.gguf_ffn_norm = "post_attention_norm", .hf_renamings = {kKeepPostAttentionNorm}, .hf_norm_offset = 1},
      .hf_defaults = R"({"head_dim": 256, "partial_rotary_factor": 0.25, "norm_topk_prob": true})"};
  Family moe = dense;
  moe.name = "qwen35moe";
  moe.aliases = {"qwen3_5_moe"};
  moe.read = read_with_experts;
  moe.supports_moe = true;
  return {dense, moe};
}

}  // namespace tarn::qwen35
