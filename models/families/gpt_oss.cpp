#include "models/families/family.h"

// gpt-oss: MoE with a clamped SwiGLU, attention sinks, and a sliding window in every other layer.
namespace tarn::gpt_oss {
namespace {

constexpr Index kSlidingPeriod = 2;

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_dense_decoder(in);
  read_sliding_window(in, config, {.period = kSlidingPeriod});
  read_rope(in, config, {.gguf_yarn_truncate = false});
  if (in.real({.gguf = "rope.freq_base_swa"}, config.rope.theta) != config.rope.theta)
    throw Error("a gpt-oss.rope.freq_base_swa other than the RoPE base is not supported", "use another model");
  read_moe(in, config, MoeKind::kRoutedOnly);
  for (LayerConfig& layer : config.layers) {
    layer.activation = kClampedSwiglu;
    layer.attention()->sinks = true;
  }
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out, LayerPattern::all_but_every(kSlidingPeriod));
}

constexpr std::string_view kDefaults = R"({
    "head_dim": 64, "sliding_window": 128, "rms_norm_eps": 1e-5, "rope_theta": 150000,
    "rope_parameters": {"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "truncate": false}
})";
constexpr std::string_view kFixed = R"({"use_sliding_window": true, "sliding_window_pattern": null})";

}  // namespace

std::vector<Family> describe() {
  return {{.name = "gpt-oss",
           .hf_types = {{"gpt_oss", kDefaults, kFixed}},
           .read = read,
           .write = write,
           .supports_moe = true,
           .layout = {.gguf_ffn_norm = "post_attention_norm",
                      .hf_renamings = {kKeepPostAttentionNorm},
                      .hf_transposes_experts = true}}};
}

}  // namespace tarn::gpt_oss
