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
  return {
      {.name = "qwen2", .hf_types = {{"qwen2", R"({"sliding_window": 4096, "max_window_layers": 28})"}}, .read = read}};
}

}  // namespace tarn::qwen2
