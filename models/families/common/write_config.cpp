#include "models/families/common/write_config.h"

namespace tarn {
namespace {

template <class T>
std::vector<T> list_by_layer(const ModelConfig& config, auto value_of) {
  std::vector<T> values;
  values.reserve(config.layers.size());
  for (const LayerConfig& layer : config.layers) values.push_back(static_cast<T>(value_of(layer)));
  return values;
}

}  // namespace

void write_llama_like(const ModelConfig& config, ConfigWriter& out, const LayerPattern& assumed_sliding) {
  write_sizes(config, out);
  write_feed_forward(config, out);
  write_sliding_window(config, out, assumed_sliding);
}

void write_sizes(const ModelConfig& config, ConfigWriter& out) {
  out.integer(keys::kNumLayers, config.num_layers());
  out.integer(keys::kContext, config.context);
  out.integer(keys::kHiddenSize, config.hidden_size);
  out.integer(keys::kVocabSize, config.vocab_size);
  out.real(keys::kRmsNormEps, config.rms_norm_eps);
  out.integer(keys::kNumHeads, config.num_heads);
  const auto kv_heads_of = [](const LayerConfig& layer) {
    return layer.attention() != nullptr ? layer.attention()->num_kv_heads : 0;
  };
  config.listed.num_kv_heads ? out.integers(keys::kNumKvHeads, list_by_layer<std::int32_t>(config, kv_heads_of))
                             : out.integer(keys::kNumKvHeads, config.num_kv_heads);
  out.integer(keys::kHeadDim, config.head_dim);
  out.integer(keys::kValueHeadDim, config.head_dim);
}

void write_feed_forward(const ModelConfig& config, ConfigWriter& out) {
  const auto size_of = [&](const LayerConfig& layer) {
    return layer.mlp ? layer.mlp->intermediate_size : config.intermediate_size;
  };
  const MoeConfig* moe = config.first_moe();
  const bool has_ungated = moe != nullptr && moe->kind == MoeKind::kUngatedSharedExpert;
  // llama.cpp takes the width of Granite's routed experts from the MLP's key.
  config.listed.intermediate_size
      ? out.integers(keys::kIntermediateSize, list_by_layer<std::int32_t>(config, size_of))
      : out.integer(keys::kIntermediateSize, has_ungated ? moe->intermediate_size : config.intermediate_size);
  if (moe == nullptr) return;
  if (moe->kind == MoeKind::kSharedExpert || has_ungated)
    out.integer(keys::kSharedExpertSize, config.intermediate_size);
  out.integer(keys::kNumExperts, moe->num_experts);
  out.integer(keys::kNumExpertsPerToken, moe->num_experts_per_token);
  out.integer(keys::kExpertSize, moe->intermediate_size);
  out.flag(keys::kNormTopkProb, moe->norm_topk_prob);
}

void write_sliding_window(const ModelConfig& config, ConfigWriter& out, const std::optional<LayerPattern>& assumed) {
  if (config.sliding_window == 0) return;
  out.integer(keys::kSlidingWindow, config.sliding_window);
  const auto sliding = list_by_layer<bool>(config, [](const LayerConfig& layer) { return layer.is_sliding(); });
  bool is_as_assumed = assumed.has_value();
  for (Index i = 0; is_as_assumed && i < config.num_layers(); ++i) is_as_assumed = sliding[i] == assumed->includes(i);
  if (!is_as_assumed) out.flags(keys::kSlidingLayers, sliding);
}

void write_delta_net_hybrid(const ModelConfig& config, ConfigWriter& out) {
  write_llama_like(config, out);
  out.flags(keys::kDeltaNetLayers,
            list_by_layer<bool>(config, [](const LayerConfig& layer) { return layer.delta_net() != nullptr; }));
  const GatedDeltaNetConfig* net = config.first_delta_net();
  if (net == nullptr) return;
  out.integer(keys::kDeltaKeyHeads, net->num_key_heads);
  out.integer(keys::kDeltaValueHeads, net->num_value_heads);
  out.integer(keys::kDeltaKeyDim, net->key_head_dim);
  out.integer(keys::kDeltaValueWidth, net->value_cols());
  out.integer(keys::kDeltaConvKernelSize, net->conv_kernel_size);
}

}  // namespace tarn
