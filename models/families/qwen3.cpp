#include "models/families/family.h"

// Qwen3: a Llama with QK norm, dense or MoE.
namespace tarn::qwen3 {
namespace {

ModelConfig with_qk_norm(ModelConfig config) {
  for (LayerConfig& layer : config.layers) layer.attention()->qk_norm = true;
  return config;
}

ModelConfig read_dense(const ConfigReader& in) { return with_qk_norm(read_llama_like(in)); }

ModelConfig read_with_experts(const ConfigReader& in) {
  ModelConfig config = with_qk_norm(read_llama_like(in, {.hf_layers = LayerPattern::all()}));
  read_moe(in, config, MoeKind::kRoutedOnly);
  return config;
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "qwen3", .read = read_dense, .hf_defaults = R"({"max_window_layers": 28})"},
          {.name = "qwen3moe", .aliases = {"qwen3_moe"}, .read = read_with_experts, .supports_moe = true}};
}

}  // namespace tarn::qwen3
