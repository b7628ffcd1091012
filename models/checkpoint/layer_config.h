#pragma once

#include <cmath>
#include <optional>
#include <variant>

#include "ops/activation.h"
#include "ops/layers.h"

// What one layer of a decoder computes.
namespace tarn {

// Layers share their RoPE settings, so that a forward pass computes each table of sines and cosines once.
// The values go into fingerprints, so new ones come last.
enum class RopeKind {
  kGlobal,  // ModelConfig::rope
  kLocal,   // ModelConfig::local_rope
  kNone,    // NoPE
};

struct AttentionConfig {
  Index q_width() const { return num_heads * head_dim; }
  Index kv_width() const { return num_kv_heads * head_dim; }
  // What q_scale and unscaled_scores come to.
  double query_factor() const { return q_scale * (unscaled_scores ? std::sqrt(head_dim) : 1); }

  Index num_heads = 0;
  Index num_kv_heads = 0;
  Index head_dim = 0;
  bool is_sliding = false;  // sees only the last ModelConfig::sliding_window positions
  RopeKind rope = RopeKind::kGlobal;
  bool qkv_bias = false;  // the biases must be there; otherwise they are used if the files have them
  bool qk_norm = false;   // RMSNorm of each head of Q and K, before RoPE
  bool v_norm = false;    // RMSNorm of each head of V, without weights
  bool k_eq_v = false;    // there is no V projection, and K's output serves for both
  bool gated = false;     // a sigmoid gate on the output; in the Q matrix, each head is followed by its gate's rows
  bool sinks = false;     // attention sinks: a learned extra logit for each head

  double q_scale = 1;            // multiplies the usual 1 / sqrt(head_dim)
  bool unscaled_scores = false;  // leaves 1 / sqrt(head_dim) out

  // KV sharing: the earlier layer whose KV cache this one reads. It then has no K or V projection.
  std::optional<Index> kv_source_layer = {};
};

using GatedDeltaNetConfig = DeltaShape;
using ShortConvConfig = ShortConvShape;

struct MlpConfig {
  Index intermediate_size = 0;
};

// How a layer's routed experts combine with its MLP.
enum class MoeKind {
  kRoutedOnly,           // they replace it
  kSharedExpert,         // it is a shared expert, with a sigmoid gate
  kUngatedSharedExpert,  // it is a shared expert, whose output is just added
  kParallel,             // both run side by side, each with norms of its own
};

struct MoeConfig {
  MoeKind kind = MoeKind::kRoutedOnly;
  Index num_experts = 0;
  Index num_experts_per_token = 0;
  Index intermediate_size = 0;  // of one expert
  bool norm_topk_prob = true;   // the weights of a token's experts add up to 1
  RouterScoring scoring = RouterScoring::kSoftmaxScores;
};

struct LayerConfig {
  // Each is null if the layer has another kind of mixer.
  AttentionConfig* attention() { return std::get_if<AttentionConfig>(&mixer); }
  const AttentionConfig* attention() const { return std::get_if<AttentionConfig>(&mixer); }
  const GatedDeltaNetConfig* delta_net() const { return std::get_if<GatedDeltaNetConfig>(&mixer); }
  const ShortConvConfig* short_conv() const { return std::get_if<ShortConvConfig>(&mixer); }

  bool is_sliding() const { return attention() != nullptr && attention()->is_sliding; }
  bool shares_kv() const { return attention() != nullptr && attention()->kv_source_layer; }
  bool writes_kv() const { return attention() != nullptr && !attention()->kv_source_layer; }

  // Of the mixer's heads side by side, before their output projection.
  Index attn_output_width() const {
    if (attention() != nullptr) return attention()->q_width();
    return delta_net() != nullptr ? delta_net()->value_cols() : short_conv()->channels;
  }

  // Its share of a sequence's recurrent state.
  Index state_floats() const {
    if (attention() != nullptr) return 0;
    return delta_net() != nullptr ? delta_net()->state_floats() : short_conv()->state_floats();
  }

  std::variant<AttentionConfig, GatedDeltaNetConfig, ShortConvConfig> mixer;
  std::optional<MlpConfig> mlp = {};
  std::optional<MoeConfig> moe = {};
  Activation activation = kSilu;  // of the MLP and the experts
  bool post_norms = false;        // RMSNorm of the outputs of attention and of the feed-forward, before they are added
};

}  // namespace tarn
