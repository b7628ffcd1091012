#include "models/families/family.h"

// Qwen3.5: three gated delta nets to each layer of gated attention. Its MoE models have a shared expert.
namespace tarn::qwen35 {
namespace {

ModelConfig read_dense(const ConfigReader& in) { return read_delta_net_hybrid(in, keys::kIntermediateSize); }

ModelConfig read_with_experts(const ConfigReader& in) {
  ModelConfig config = read_delta_net_hybrid(in, keys::kSharedExpertSize);
  read_moe(in, config, MoeKind::kSharedExpert);
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_delta_net_hybrid(config, out);
  out.integers(keys::kMropeSections, {11, 11, 10, 0});
}

constexpr std::string_view kDefaults = R"({"head_dim": 256, "partial_rotary_factor": 0.25})";

}  // namespace

std::vector<Family> describe() {
  const Family dense = {
      .name = "qwen35",
      .hf_types = {{"qwen3_5", kDefaults}},
      .read = read_dense,
      .write = write,
      .supports_mtp = true,
      .layout = {
          .gguf_ffn_norm = "post_attention_norm", .hf_renamings = {kKeepPostAttentionNorm}, .hf_norm_offset = 1}};
  Family moe = dense;
  moe.name = "qwen35moe";
  moe.hf_types = {{"qwen3_5_moe", kDefaults}};
  moe.read = read_with_experts;
  moe.supports_moe = true;
  return {dense, moe};
}

}  // namespace tarn::qwen35
