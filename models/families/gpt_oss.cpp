#include "models/families/family.h"

// gpt-oss: MoE with a clamped SwiGLU, attention sinks, and a sliding window in every other layer.
namespace tarn::gpt_oss {
namespace {

constexpr Index kSlidingPeriod = 2;

ModelConfig read(const ConfigReader& in) {
  ModelConfig config = read_dense_decoder(in);
  read_sliding_window(in, config, {.period = kSlidingPeriod});
  read_rope(in, config, {.gguf_yarn_truncate = false});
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

}  // namespace

std::vector<Family> describe() {
  return {{.name = "gpt-oss",
           .aliases = {"gpt_oss"},
           .read = read,
           .write = write,
           .supports_moe = true,
           .layout = {.gguf_ffn_norm = "post_attention_norm",
                      .hf_renamings = {kKeepPostAttentionNorm},
                      .hf_transposes_experts = true},
           .hf_defaults = R"({"head_dim": 64, "use_sliding_window": true, "sliding_window": 128, "rope_theta": 150000,
                              "rms_norm_eps": 1e-5, "norm_topk_prob": true})"}};
}

}  // namespace tarn::gpt_oss
