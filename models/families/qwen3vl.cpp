#include "models/families/family.h"

// The text model of Qwen3-VL, dense or MoE. It is a Qwen3, since M-RoPE is plain RoPE for text.
namespace tarn::qwen3vl {
namespace {

ModelConfig read_dense(const ConfigReader& in) { return with_qk_norm(read_llama_like(in)); }

ModelConfig read_with_experts(const ConfigReader& in) {
  ModelConfig config = read_dense(in);
  read_moe(in, config, MoeKind::kRoutedOnly);
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out);
  // The published models give 20 of their 64 frequencies to each of height and width, and the rest to time.
  const auto frequencies = static_cast<std::int32_t>(config.head_dim / 2);
  const std::int32_t side = frequencies * 20 / 64;
  out.integers(keys::kMropeSections, {frequencies - 2 * side, side, side, 0});
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "qwen3vl",
           .hf_types = {{"qwen3_vl", R"({"head_dim": 128, "rope_theta": 5e5})", kHfNoWindow}},
           .read = read_dense,
           .write = write},
          {.name = "qwen3vlmoe",
           .hf_types = {{"qwen3_vl_moe", R"({"rope_theta": 5e5})", kHfNoWindow}},
           .read = read_with_experts,
           .write = write,
           .supports_moe = true}};
}

}  // namespace tarn::qwen3vl
