#include <cmath>

#include "models/families/family.h"

// Gemma 3: five sliding-window layers to each with full attention, QK norm, and norms on both sides of each block.
namespace tarn::gemma3 {
namespace {

constexpr Index kSlidingPeriod = 6;

// GGUF has no key for the queries' scale. Gemma 3 27B, which alone has one, is known by its depth.
double gguf_q_scale(const ModelConfig& config) {
  if (config.num_layers() != 62) return 1;
  return std::sqrt(static_cast<double>(config.head_dim * config.num_heads) / static_cast<double>(config.hidden_size));
}

double read_q_scale(const ConfigReader& in, const ModelConfig& config) {
  if (in.is_gguf()) return gguf_q_scale(config);
  return std::sqrt(static_cast<double>(config.head_dim) / in.real({.hf = "query_pre_attn_scalar"}));
}

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_llama_like(in, {.period = kSlidingPeriod});
  read_local_rope(in, config);
  config.scale_embeddings = true;
  config.logit_softcap = in.real(keys::kLogitSoftcap, 0);
  const double q_scale = read_q_scale(in, config);
  for (LayerConfig& layer : config.layers) {
    layer.activation = kGelu;
    layer.post_norms = true;
    layer.attention()->qk_norm = true;
    layer.attention()->q_scale = q_scale;
  }
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out, LayerPattern::all_but_every(kSlidingPeriod));
  if (config.logit_softcap > 0) out.real(keys::kLogitSoftcap, config.logit_softcap);
  out.scale_vectors(".attn_q_norm.weight",
                    static_cast<float>(config.first_attention()->q_scale / gguf_q_scale(config)));
}

constexpr std::string_view kDefaults = R"({
    "vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "query_pre_attn_scalar": 256, "sliding_window": 4096, "rope_theta": 1e6,
    "tie_word_embeddings": true})";

}  // namespace

std::vector<Family> describe() {
  return {{.name = "gemma3",
           .hf_types = {{"gemma3", kDefaults, kHfWindowByLayerTypes}},
           .read = read,
           .write = write,
           .layout = {.hf_renamings = {kKeepPostAttentionNorm}, .hf_norm_offset = 1}}};
}

}  // namespace tarn::gemma3
