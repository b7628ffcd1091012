#pragma once

#include "models/families/common/keys.h"

// The steps that families build their configs from.
namespace tarn {

// Llama: read_dense_decoder, read_sliding_window and read_rope. A family that must come between them calls them itself.
ModelConfig read_llama_like(const ConfigReader& in, const SlidingWindowDefaults& sliding = {});

// The model's sizes, and layers that each have full attention and a SwiGLU MLP.
ModelConfig read_dense_decoder(const ConfigReader& in, ConfigKey intermediate_size = keys::kIntermediateSize);

void read_sliding_window(const ConfigReader& in, ModelConfig& config, const SlidingWindowDefaults& defaults = {});

// It first checks the sizes so far, so that later steps can compute with them.
void read_rope(const ConfigReader& in, ModelConfig& config, const RopeOptions& options = {});

// After read_rope: gives the sliding layers RoPE settings of their own.
void read_local_rope(const ConfigReader& in, ModelConfig& config);

// Adds the experts, if the model has any, to every layer. See Checkpoint::match_layers_to_tensors.
void read_moe(const ConfigReader& in, ModelConfig& config, MoeKind kind, bool norm_topk_prob = true);

// Qwen3: a Llama with QK norm.
ModelConfig with_qk_norm(ModelConfig config);

// Qwen3-Next and Qwen3.5: three gated delta nets to each layer of gated attention, unless the files say otherwise.
ModelConfig read_delta_net_hybrid(const ConfigReader& in, ConfigKey intermediate_size);

// For the families whose models may leave the weights of a token's experts as the softmax gives them.
bool read_norm_topk_prob(const ConfigReader& in);

}  // namespace tarn
