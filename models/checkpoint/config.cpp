#include "models/checkpoint/config.h"

#include <algorithm>

namespace tarn {
namespace {

void require_size(std::string_view what, Index value, Index most = 1 << 30) {
  require_sound(value > 0 && value <= most, what, value);
}

void check_heads(const ModelConfig& c, Index num_kv_heads, Index head_dim) {
  require_sound(num_kv_heads > 0 && c.heads % num_kv_heads == 0, "the number of KV heads", num_kv_heads);
  require_sound(head_dim > 0 && head_dim % 2 == 0, "the head size", head_dim);
  if (head_dim > kMaxHeadDim)
    throw Error(fmt::format("a head size of {} is not supported", head_dim),
                fmt::format("use a model with at most {}", kMaxHeadDim));
}

void check_delta_net(const DeltaShape& delta) {
  require_size("the delta net's number of key heads", delta.num_key_heads, 4096);
  require_size("the delta net's number of value heads", delta.num_value_heads, 4096);
  require_size("the delta net's key size", delta.key_head_dim, kMaxDeltaKeyDim);
  require_size("the delta net's value size", delta.value_head_dim, 4096);
  require_size("the length of the delta net's convolution", delta.conv_kernel_size, kMaxConvKernelSize);
  require_sound(delta.num_value_heads % delta.num_key_heads == 0, "the delta net's number of value heads",
                delta.num_value_heads);
  if (delta.value_head_dim % kStateTileCols != 0) {
    throw Error(fmt::format("a delta net with values of {} is not supported", delta.value_head_dim),
                fmt::format("use a model with a multiple of {}", kStateTileCols));
  }
}

}  // namespace

void ModelConfig::complete() {
  require_size("the number of layers", layers, kMaxLayers);
  require_size("the width", width);
  require_sound(ffn_widths.empty() || std::ssize(ffn_widths) == layers, "the number of feed-forward widths",
                ffn_widths.size());
  for (const Index one : ffn_widths) intermediate_size = std::max(intermediate_size, one);
  require_size("the feed-forward width", intermediate_size);
  require_size("the number of heads", heads);
  require_size("the vocabulary's size", vocab_size);
  require_size("the context length", context);
  require_sound(norm_epsilon >= 0 && norm_epsilon < 1, "the norm's epsilon", norm_epsilon);
  require_sound(query_factor > 1e-3 && query_factor < 1e3, "the queries' scale", query_factor);
  require_sound(logit_cap == 0 || (logit_cap > 1e-3 && logit_cap < 1e9), "the logits' cap", logit_cap);
  if (layer_input_width != 0) require_size("the width of a layer's own embedding", layer_input_width, 1 << 16);
  if (head_dim == 0) head_dim = width / heads;
  check_heads(*this, num_kv_heads, head_dim);
  check_heads(*this, sliding_num_kv_heads.value_or(num_kv_heads), head_dim_for(true));

  require_sound(window >= 0, "the sliding window", window);
  require_size("the length of the pattern of sliding layers", std::ssize(sliding_pattern));
  require_size("the length of the pattern of recurrent layers", std::ssize(recurrent_pattern));
  if (window >= context && family->sliding_period == 0) window = 0;
  if (family->recurrent_period > 0) {
    check_delta_net(delta);
    require_sound(window == 0, "the sliding window", window);
  }
  require_sound(num_kv_shared_layers >= 0 && num_kv_shared_layers < layers, "the number of shared KV layers",
                num_kv_shared_layers);
  for (Index layer = layers - num_kv_shared_layers; layer < layers; ++layer)
    require_sound(!recurs(layer) && source_of(layer) >= 0, "the number of shared KV layers", num_kv_shared_layers);
  if (experts != 0) {
    require_size("the number of experts", experts, kMaxExperts);
    require_size("the number of experts used", experts_used, std::min(experts, kMaxTopK));
    require_size("the experts' width", expert_width);
  }
}

Index ModelConfig::source_of(Index layer) const {
  Index source = layer;
  while (source >= 0 && !(stores(source) && is_sliding(source) == is_sliding(layer))) --source;
  return source;
}

Index ModelConfig::widest_mixed() const {
  return std::max(heads * std::max(head_dim, head_dim_for(true)), delta.value_cols());
}

KvLayout ModelConfig::kv_layout(DType key_type, DType value_type) const {
  KvLayout layout = {.key_type = key_type,
                     .value_type = value_type,
                     .num_kv_heads = num_kv_heads,
                     .head_dim = head_dim,
                     .window = std::min(window, kWholeContext),
                     .sliding_num_kv_heads = sliding_num_kv_heads.value_or(num_kv_heads),
                     .sliding_head_dim = head_dim_for(true)};
  for (Index layer = 0; layer < layers; ++layer) {
    if (stores(layer)) ++layout.layers;
    if (stores(layer) && is_sliding(layer)) ++layout.sliding_layers;
    if (recurs(layer)) layout.state_bytes += delta.state_floats() * Index{sizeof(float)};
  }
  return layout;
}

std::vector<bool> all_but_every(Index period) {
  require_size("the period of a kind of layer", period, kMaxLayers);
  std::vector<bool> pattern(period, true);
  pattern.back() = false;
  return pattern;
}

}  // namespace tarn
