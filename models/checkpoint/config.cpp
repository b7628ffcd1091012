#include "models/checkpoint/config.h"

#include <algorithm>
#include <functional>

namespace tarn {
namespace {

void check_heads(Index num_heads, Index num_kv_heads, Index head_dim) {
  require_size("the number of heads", num_heads);
  require_sound(num_kv_heads > 0 && num_heads % num_kv_heads == 0, "the number of KV heads", num_kv_heads);
  require_sound(head_dim > 0 && head_dim % 2 == 0, "the head size", head_dim);
  if (head_dim > kMaxHeadDim)
    throw Error(fmt::format("a head size of {} is not supported", head_dim),
                fmt::format("use a model with at most {}", kMaxHeadDim));
}

void check_attention(const ModelConfig& config, Index layer) {
  const AttentionConfig& attention = *config.layers[layer].attention();
  check_heads(attention.num_heads, attention.num_kv_heads, attention.head_dim);
  require_sound(attention.q_scale > 1e-3 && attention.q_scale < 1e3, "the queries' scale", attention.q_scale);

  // The KV cache has one shape for all full-attention layers, and one for all sliding layers.
  const auto has_heads_of = [&](const auto& other) {
    return attention.num_kv_heads == other.num_kv_heads && attention.head_dim == other.head_dim;
  };
  if (!(attention.is_sliding ? has_heads_of(*config.first_sliding_attention()) : has_heads_of(config)))
    throw Error("layers of one kind with different KV heads are not supported", "use another model");
  if (const std::optional<Index> source = attention.kv_source_layer) {
    require_sound(*source >= 0 && *source < layer && config.layers[*source].writes_kv() &&
                      config.layers[*source].is_sliding() == attention.is_sliding,
                  "the source of a layer's shared KV cache", *source);
  }
}

void check_delta_net(const GatedDeltaNetConfig& net) {
  require_size("the delta net's number of key heads", net.num_key_heads, 4096);
  require_size("the delta net's number of value heads", net.num_value_heads, 4096);
  require_size("the delta net's key size", net.key_head_dim, kMaxDeltaKeyDim);
  require_size("the delta net's value size", net.value_head_dim, 4096);
  require_size("the length of the delta net's convolution", net.conv_kernel_size, kMaxConvKernelSize);
  require_sound(net.num_value_heads % net.num_key_heads == 0, "the delta net's number of value heads",
                net.num_value_heads);
  if (net.value_head_dim % kStateTileCols != 0) {
    throw Error(fmt::format("a delta net with values of {} is not supported", net.value_head_dim),
                fmt::format("use a model with a multiple of {}", kStateTileCols));
  }
}

void check_moe(const MoeConfig& moe) {
  require_size("the number of experts", moe.num_experts, kMaxExperts);
  require_size("the number of experts used", moe.num_experts_per_token, std::min(moe.num_experts, kMaxTopK));
  require_size("the experts' width", moe.intermediate_size);
}

// The first result of `part_of` that is not null.
auto first_part(const std::vector<LayerConfig>& layers, auto part_of) -> decltype(part_of(layers.front())) {
  const auto found = std::ranges::find_if(layers, [&](const LayerConfig& layer) { return part_of(layer) != nullptr; });
  return found == layers.end() ? nullptr : part_of(*found);
}

}  // namespace

void ModelConfig::check_sizes() const {
  require_size("the number of layers", num_layers(), kMaxLayers);
  require_size("the hidden size", hidden_size);
  require_size("the feed-forward width", intermediate_size);
  check_heads(num_heads, num_kv_heads, head_dim);
  require_size("the vocabulary's size", vocab_size);
  require_size("the context length", context);
  require_sound(rms_norm_eps >= 0 && rms_norm_eps < 1, "the norm's epsilon", rms_norm_eps);
  require_sound(logit_softcap == 0 || (logit_softcap > 1e-3 && logit_softcap < 1e9), "the logits' cap", logit_softcap);
  if (per_layer_input_size != 0) require_size("the width of the per-layer embeddings", per_layer_input_size, 1 << 16);
  for (const double factor : {multipliers.embedding, multipliers.residual, multipliers.logits})
    require_sound(factor > 1e-6 && factor < 1e6, "a multiplier of the embeddings, the residuals or the logits", factor);
  require_sound(sliding_window >= 0, "the sliding window", sliding_window);
  for (Index i = 0; const LayerConfig& layer : layers) {
    if (layer.attention() != nullptr) check_attention(*this, i);
    if (layer.attention() == nullptr && sliding_window > 0)
      throw Error("a sliding window is not supported beside recurrent layers", "use another model");
    if (const GatedDeltaNetConfig* net = layer.delta_net()) check_delta_net(*net);
    if (const ShortConvConfig* conv = layer.short_conv())
      require_sound(conv->kernel_size > 1 && conv->kernel_size <= kMaxConvKernelSize, "the length of the convolution",
                    conv->kernel_size);
    if (layer.moe) check_moe(*layer.moe);
    ++i;
  }
}

void ModelConfig::check() const {
  check_sizes();
  rope.check(head_dim);
  if (local_rope) local_rope->check(kMaxHeadDim);
  for (const LayerConfig& layer : layers) {
    const AttentionConfig* attention = layer.attention();
    if (attention == nullptr || attention->rope == RopeKind::kNone) continue;
    (attention->rope == RopeKind::kLocal ? local_rope.value() : rope).check(attention->head_dim);
  }
}

Index ModelConfig::num_kv_shared_layers() const {
  return std::find_if_not(layers.rbegin(), layers.rend(), std::mem_fn(&LayerConfig::shares_kv)) - layers.rbegin();
}

Index ModelConfig::max_attn_output_width() const {
  Index width = 0;
  for (const LayerConfig& layer : layers) width = std::max(width, layer.attn_output_width());
  return width;
}

const AttentionConfig* ModelConfig::first_attention() const {
  return first_part(layers, [](const LayerConfig& layer) { return layer.attention(); });
}

const AttentionConfig* ModelConfig::first_sliding_attention() const {
  return first_part(layers, [](const LayerConfig& layer) { return layer.is_sliding() ? layer.attention() : nullptr; });
}

const GatedDeltaNetConfig* ModelConfig::first_delta_net() const {
  return first_part(layers, [](const LayerConfig& layer) { return layer.delta_net(); });
}

const MoeConfig* ModelConfig::first_moe() const {
  return first_part(layers, [](const LayerConfig& layer) { return layer.moe ? &*layer.moe : nullptr; });
}

KvLayout ModelConfig::kv_layout(DType key_type, DType value_type) const {
  KvLayout kv = {.key_type = key_type,
                 .value_type = value_type,
                 .num_kv_heads = num_kv_heads,
                 .head_dim = head_dim,
                 .window = std::min(sliding_window, kWholeContext)};
  if (const AttentionConfig* sliding = first_sliding_attention()) {
    kv.sliding_num_kv_heads = sliding->num_kv_heads;
    kv.sliding_head_dim = sliding->head_dim;
  }
  for (const LayerConfig& layer : layers) {
    if (layer.writes_kv()) ++kv.layers;
    if (layer.writes_kv() && layer.is_sliding()) ++kv.sliding_layers;
    kv.state_bytes += layer.state_floats() * Index{sizeof(float)};
  }
  return kv;
}

}  // namespace tarn
