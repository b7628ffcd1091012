#include "models/families/family.h"

// Mistral Small 3 and Ministral 3: a Llama. Ministral 3's queries grow beyond its original context.
namespace tarn::mistral3 {
namespace {

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_dense_decoder(in);
  read_sliding_window(in, config);
  read_rope(in, config, {.has_temperature = true});
  return config;
}

constexpr std::string_view kMinistral3 = R"({
    "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5, "rope_parameters": {
      "rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
      "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})";

}  // namespace

std::vector<Family> describe() {
  return {{.name = "mistral3",
           .hf_types = {{"mistral3", R"({"tie_word_embeddings": true})", kHfWindowByLayerTypes},
                        {"ministral3", kMinistral3, kHfWindowInAllLayers}},
           .hf_text_type = "mistral",
           .read = read,
           .layout = {.gguf_interleaves_qk = true}}};
}

}  // namespace tarn::mistral3
