#pragma once

#include "models/families/common/config_reader.h"

// The settings that many families have. One that is a family's own is named in that family's file.
namespace tarn::keys {

inline constexpr ConfigKey kNumLayers = {"block_count", "num_hidden_layers"};
inline constexpr ConfigKey kNumMtpLayers = {.gguf = "nextn_predict_layers"};  // multi-token prediction
inline constexpr ConfigKey kContext = {"context_length", "max_position_embeddings"};
inline constexpr ConfigKey kHiddenSize = {"embedding_length", "hidden_size"};
inline constexpr ConfigKey kVocabSize = {"vocab_size", "vocab_size"};
inline constexpr ConfigKey kRmsNormEps = {"attention.layer_norm_rms_epsilon", "rms_norm_eps"};
inline constexpr ConfigKey kLogitSoftcap = {"final_logit_softcapping", "final_logit_softcapping"};

inline constexpr ConfigKey kNumHeads = {"attention.head_count", "num_attention_heads"};
inline constexpr ConfigKey kNumKvHeads = {"attention.head_count_kv", "num_key_value_heads"};
inline constexpr ConfigKey kHeadDim = {"attention.key_length", "head_dim"};
inline constexpr ConfigKey kValueHeadDim = {.gguf = "attention.value_length"};
inline constexpr ConfigKey kSlidingWindow = {"attention.sliding_window", "sliding_window"};
inline constexpr ConfigKey kSlidingLayers = {"attention.sliding_window_pattern", "sliding_attention"};

inline constexpr ConfigKey kIntermediateSize = {"feed_forward_length", "intermediate_size"};
inline constexpr ConfigKey kSharedExpertSize = {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"};
inline constexpr ConfigKey kNumExperts = {"expert_count", "num_experts"};
inline constexpr ConfigKey kNumExpertsPerToken = {"expert_used_count", "num_experts_per_tok"};
inline constexpr ConfigKey kExpertSize = {"expert_feed_forward_length", "moe_intermediate_size"};
inline constexpr ConfigKey kNormTopkProb = {"expert_weights_norm", "norm_topk_prob"};
inline constexpr ConfigKey kRouterScoring = {.gguf = "expert_gating_func"};

inline constexpr ConfigKey kTemperatureScale = {"attention.temperature_scale", "llama_4_scaling_beta"};
// M-RoPE: how an image's three coordinates share the frequencies. Text does not depend on it, but other programs
// require the key.
inline constexpr ConfigKey kMropeSections = {.gguf = "rope.dimension_sections"};

inline constexpr ConfigKey kDeltaNetLayers = {"attention.recurrent_layers", "linear_attention"};
inline constexpr ConfigKey kFullAttentionInterval = {"full_attention_interval", "full_attention_interval"};
inline constexpr ConfigKey kDeltaKeyHeads = {"ssm.group_count", "linear_num_key_heads"};
inline constexpr ConfigKey kDeltaValueHeads = {"ssm.time_step_rank", "linear_num_value_heads"};
inline constexpr ConfigKey kDeltaKeyDim = {"ssm.state_size", "linear_key_head_dim"};
inline constexpr ConfigKey kDeltaValueDim = {.hf = "linear_value_head_dim"};
inline constexpr ConfigKey kDeltaValueWidth = {.gguf = "ssm.inner_size"};  // of all heads
inline constexpr ConfigKey kDeltaConvKernelSize = {"ssm.conv_kernel", "linear_conv_kernel_dim"};

}  // namespace tarn::keys
