#include <algorithm>

#include "core/strings.h"
#include "models/families/family.h"

// LFM2: gated short convolutions in most layers, and attention with QK norm in the others. Its MoE models score their
// experts by a sigmoid.
namespace tarn::lfm2 {
namespace {

constexpr ConfigKey kKernelSize = {"shortconv.l_cache", "conv_L_cache"};
constexpr Index kSigmoidScoring = 2;  // of keys::kRouterScoring

bool has_attention(const ConfigReader& in, Index layer) {
  if (in.is_gguf()) {
    const std::vector<Index> kv_heads = in.integers(keys::kNumKvHeads);
    return layer >= std::ssize(kv_heads) || kv_heads[layer] > 0;
  }
  if (const std::optional<LayerPattern> conv = in.layers_of_kind({.hf = "conv"})) return !conv->includes(layer);
  constexpr ConfigKey kAttentionLayers = {.hf = "full_attn_idxs"};
  return !in.has(kAttentionLayers) || contains(in.integers(kAttentionLayers), layer);
}

ModelConfig read_layers(const ConfigReader& in) {
  ModelConfig config = with_qk_norm(read_llama_like(in));
  config.rms_norm_eps = in.real({keys::kRmsNormEps.gguf, "norm_eps"});
  config.listed.num_kv_heads = true;
  for (Index i = 0; i < config.num_layers(); ++i) {
    if (!has_attention(in, i)) config.layers[i].mixer = ShortConvConfig{config.hidden_size, in.integer(kKernelSize)};
  }
  return config;
}

// config.json may give the width of an MLP without a gate, and the rule for a SwiGLU with as many parameters.
Index hf_intermediate_size(const ConfigReader& in) {
  const Index stated = in.integer({.hf = "block_ff_dim"}, in.integer(keys::kIntermediateSize));
  require_size("the feed-forward width", stated);
  if (!in.flag({.hf = "block_auto_adjust_ff_dim"}, true)) return stated;
  const Index size = 2 * stated / 3;
  constexpr ConfigKey kMultiplier = {.hf = "block_ffn_dim_multiplier"};
  if (!in.has(kMultiplier)) return size;
  const double multiplier = in.real(kMultiplier);
  const Index multiple = in.integer({.hf = "block_multiple_of"}, 256);
  require_sound(multiplier > 0 && multiplier < 1e3, kMultiplier.hf, multiplier);
  require_size("block_multiple_of", multiple);
  return round_up(static_cast<Index>(multiplier * static_cast<double>(size)), multiple);
}

ModelConfig read_dense(const ConfigReader& in) {
  ModelConfig config = read_layers(in);
  if (in.is_gguf()) return config;
  config.intermediate_size = hf_intermediate_size(in);
  for (LayerConfig& layer : config.layers) layer.mlp = MlpConfig{config.intermediate_size};
  return config;
}

ModelConfig read_with_experts(const ConfigReader& in) {
  if (in.integer(keys::kRouterScoring, kSigmoidScoring) != kSigmoidScoring)
    throw Error("an lfm2moe.expert_gating_func other than the sigmoid is not supported", "use another model");
  if (in.real({.hf = "routed_scaling_factor"}, 1) != 1)
    throw Error("a routed_scaling_factor other than 1 is not supported", "use another model");
  for (const char* key : {"norm_topk_prob", "use_expert_bias"}) {
    if (!in.flag({.hf = key}, true))
      throw Error(fmt::format("turning {} off is not supported", key), "use another model");
  }
  ModelConfig config = read_layers(in);
  read_moe(in, config, MoeKind::kRoutedOnly);
  for (LayerConfig& layer : config.layers) {
    if (layer.moe) layer.moe->scoring = RouterScoring::kSigmoidScores;
  }
  return config;
}

void write(const ModelConfig& config, ConfigWriter& out) {
  if (config.first_attention() == nullptr)
    throw Error("GGUF cannot hold an LFM2 without attention", "run its folder, and quantize it while loading",
                ErrorCode::kNotExportable);
  write_llama_like(config, out);
  const auto conv = std::ranges::find_if(config.layers, &LayerConfig::short_conv);
  if (conv != config.layers.end()) out.integer(kKernelSize, conv->short_conv()->kernel_size);
  if (config.first_moe() == nullptr) return;
  out.integer(keys::kRouterScoring, kSigmoidScoring);
  out.integer({.gguf = "leading_dense_block_count"},
              std::ranges::count(config.layers, false, [](const LayerConfig& layer) { return layer.moe.has_value(); }));
}

constexpr std::string_view kDefaults = R"({
    "intermediate_size": 12288, "block_ffn_dim_multiplier": 1, "num_key_value_heads": 8, "conv_L_cache": 3,
    "norm_eps": 1e-5, "rope_theta": 1e6, "tie_word_embeddings": true})";

}  // namespace

std::vector<Family> describe() {
  const Family dense = {.name = "lfm2",
                        .hf_types = {{"lfm2", kDefaults, kHfNoWindow}, {"lfm2_vl"}},
                        .read = read_dense,
                        .write = write,
                        .layout = {.gguf_output_norm = "token_embd_norm",
                                   .hf_renamings = {{"model.embedding_norm.", "token_embd_norm."},
                                                    {".operator_norm.", ".attn_norm."},
                                                    {".conv.conv.", ".shortconv.conv."},
                                                    {".conv.in_proj.", ".shortconv.in_proj."},
                                                    {".conv.out_proj.", ".shortconv.out_proj."},
                                                    {".self_attn.out_proj.", ".attn_output."},
                                                    {".self_attn.q_layernorm.", ".attn_q_norm."},
                                                    {".self_attn.k_layernorm.", ".attn_k_norm."},
                                                    {".feed_forward.expert_bias", ".exp_probs_b.bias"},
                                                    {".feed_forward.", ".mlp."}}}};
  Family moe = dense;
  moe.name = "lfm2moe";
  moe.hf_types = {{"lfm2_moe", kDefaults, kHfNoWindow}};
  moe.read = read_with_experts;
  moe.supports_moe = true;
  return {dense, moe};
}

}  // namespace tarn::lfm2
