#include "models/families/family.h"

// Llama, and the models that GGUF files under its name: Mistral, SmolLM2, and Mixtral, which has experts.
namespace tarn::llama {
namespace {

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_llama_like(in);
  if (in.is_gguf_or("mixtral")) read_moe(in, config, MoeKind::kRoutedOnly);
  return config;
}

constexpr std::string_view kMistral = R"({"num_key_value_heads": 8, "sliding_window": 4096})";
constexpr std::string_view kMixtral = R"({"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
                                          "num_local_experts": 8, "num_experts_per_tok": 2})";

}  // namespace

std::vector<Family> describe() {
  return {{.name = "llama",
           .hf_types = {{"llama", "{}", kHfNoWindow},
                        {"mistral", kMistral, kHfWindowByLayerTypes},
                        {"ministral", kMistral, kHfWindowByLayerTypes},
                        {"mixtral", kMixtral, kHfWindowInAllLayers}},
           .read = read,
           .supports_moe = true,
           .layout = {.gguf_interleaves_qk = true}}};
}

}  // namespace tarn::llama
