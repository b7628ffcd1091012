#include "models/families/common/read_config.h"

#include <algorithm>

namespace tarn {
namespace {

// The layers for multi-token prediction come last, and are not counted as the model's.
Index read_num_layers(const ConfigReader& in) {
  const Index all = in.integer(keys::kNumLayers);
  require_size("the number of layers", all);
  const Index count = all - std::max<Index>(in.integer(keys::kNumMtpLayers, 0), 0);
  require_size("the number of layers", count, kMaxLayers);
  return count;
}

// A GGUF may list a number for each layer, with zero for those without attention. The tensors' shapes show whether
// the others agree.
Index read_num_kv_heads(const ConfigReader& in, Index num_heads) {
  const std::vector<Index> listed = in.integers({.gguf = keys::kNumKvHeads.gguf});
  if (listed.empty()) return in.integer(keys::kNumKvHeads, num_heads);
  const auto last = std::find_if(listed.rbegin(), listed.rend(), [](Index count) { return count > 0; });
  return last == listed.rend() ? 0 : *last;
}

void read_mlps(const ConfigReader& in, ModelConfig& config, ConfigKey key) {
  std::vector<Index> sizes = in.integers({.gguf = key.gguf});
  config.listed.intermediate_size = !sizes.empty();
  if (sizes.empty()) sizes.assign(config.layers.size(), in.integer(key));
  if (std::ssize(sizes) == in.integer(keys::kNumLayers)) sizes.resize(config.layers.size());  // without MTP layers
  require_sound(sizes.size() == config.layers.size(), "the number of feed-forward widths", sizes.size());
  for (Index i = 0; LayerConfig & layer : config.layers) layer.mlp = MlpConfig{sizes[i++]};
  config.intermediate_size = std::ranges::max(sizes);
}

GatedDeltaNetConfig read_delta_net(const ConfigReader& in) {
  const Index num_value_heads = in.integer(keys::kDeltaValueHeads);
  const Index value_dim = in.is_gguf() ? in.integer(keys::kDeltaValueWidth) / std::max<Index>(num_value_heads, 1)
                                       : in.integer(keys::kDeltaValueDim);
  return {in.integer(keys::kDeltaKeyHeads), num_value_heads, in.integer(keys::kDeltaKeyDim), value_dim,
          in.integer(keys::kDeltaConvKernelSize)};
}

}  // namespace

ModelConfig read_llama_like(const ConfigReader& in, const SlidingWindowDefaults& sliding) {
  ModelConfig config = read_dense_decoder(in);
  read_sliding_window(in, config, sliding);
  read_rope(in, config);
  return config;
}

ModelConfig read_dense_decoder(const ConfigReader& in, ConfigKey intermediate_size) {
  const Index num_layers = read_num_layers(in);
  ModelConfig config;
  config.hidden_size = in.integer(keys::kHiddenSize);
  config.vocab_size = in.vocab_size();
  config.context = in.integer(keys::kContext);
  config.rms_norm_eps = in.is_gguf() ? in.real(keys::kRmsNormEps) : in.real(keys::kRmsNormEps, 1e-6);
  config.num_heads = in.integer(keys::kNumHeads);
  config.num_kv_heads = read_num_kv_heads(in, config.num_heads);
  config.head_dim = in.integer(keys::kHeadDim, 0);
  if (config.head_dim == 0 && config.num_heads > 0) config.head_dim = config.hidden_size / config.num_heads;
  config.layers.assign(num_layers, {AttentionConfig{config.num_heads, config.num_kv_heads, config.head_dim}});
  read_mlps(in, config, intermediate_size);
  return config;
}

void read_sliding_window(const ConfigReader& in, ModelConfig& config, const SlidingWindowDefaults& defaults) {
  const SlidingWindow window = in.sliding_window(defaults);
  // A window that covers the whole context changes nothing, unless it marks layers that differ in other ways too.
  if (window.size >= config.context && defaults.period == 0) return;
  config.sliding_window = window.size;
  for (Index i = 0; i < config.num_layers(); ++i) {
    if (AttentionConfig* attention = config.layers[i].attention())
      attention->is_sliding = window.size > 0 && window.layers.includes(i);
  }
}

void read_rope(const ConfigReader& in, ModelConfig& config, const RopeOptions& options) {
  config.check_sizes();
  config.rope = in.rope(config.head_dim, config.context, options);
}

void read_local_rope(const ConfigReader& in, ModelConfig& config) {
  const AttentionConfig* sliding = config.first_sliding_attention();
  config.local_rope = in.local_rope(sliding != nullptr ? sliding->head_dim : config.head_dim, config.context);
  for (LayerConfig& layer : config.layers) {
    if (layer.is_sliding()) layer.attention()->rope = RopeKind::kLocal;
  }
}

void read_moe(const ConfigReader& in, ModelConfig& config, MoeKind kind, bool norm_topk_prob) {
  std::optional<MoeConfig> moe = in.moe(kind);
  if (moe) moe->norm_topk_prob = norm_topk_prob;
  for (LayerConfig& layer : config.layers) layer.moe = moe;
}

ModelConfig with_qk_norm(ModelConfig config) {
  for (LayerConfig& layer : config.layers) layer.attention()->qk_norm = true;
  return config;
}

ModelConfig read_delta_net_hybrid(const ConfigReader& in, ConfigKey intermediate_size) {
  ModelConfig config = with_qk_norm(read_dense_decoder(in, intermediate_size));
  std::optional<LayerPattern> pattern = in.layers_of_kind(keys::kDeltaNetLayers);
  if (!pattern) pattern = LayerPattern::all_but_every(in.integer(keys::kFullAttentionInterval, 4));
  for (Index i = 0; i < config.num_layers(); ++i) {
    config.layers[i].attention()->gated = true;
    if (pattern->includes(i)) config.layers[i].mixer = read_delta_net(in);
  }
  read_rope(in, config, {.allows_partial = true});
  return config;
}

// llama.cpp always normalizes. Its model saver writes false all the same, and it alone adds expert_gating_func.
bool read_norm_topk_prob(const ConfigReader& in) {
  return in.has(keys::kRouterScoring) || in.flag(keys::kNormTopkProb, in.is_gguf());
}

}  // namespace tarn
