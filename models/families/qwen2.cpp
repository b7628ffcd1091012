#include "models/families/family.h"

// Qwen2 and Qwen2.5: a Llama with biases on Q, K and V.
namespace tarn::qwen2 {
namespace {

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_llama_like(in);
  for (LayerConfig& layer : config.layers) layer.attention()->qkv_bias = true;
  return config;
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "qwen2", .read = read, .hf_defaults = R"({"max_window_layers": 28})"}};
}

}  // namespace tarn::qwen2
