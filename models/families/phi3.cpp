#include "models/families/family.h"

// Phi-3 and Phi-4-mini: a Llama with fused projections, and partial RoPE in some models.
namespace tarn::phi3 {
namespace {

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_dense_decoder(in);
  // Microsoft's own GGUF files of Phi-3-mini-4k and Phi-3-medium-4k are older than the key for the window.
  const bool is_early = config.context == 4096 && config.num_layers() >= 32;
  read_sliding_window(in, config, {.gguf_size = is_early ? 2047 : 0});
  read_rope(in, config, {.allows_partial = true});
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out);
  if (config.sliding_window == 0) out.integer(keys::kSlidingWindow, 0);  // or it might be taken for an early file
}

}  // namespace

std::vector<Family> describe() {
  return {{.name = "phi3",
           .hf_types = {{"phi3", R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096})",
                         kHfWindowInAllLayers}},
           .read = read,
           .write = write,
           .layout = {.fused_projections = true},
           .gguf_strips_after_added_tokens = true}};
}

}  // namespace tarn::phi3
