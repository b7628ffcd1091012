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
void read_moe(const ConfigReader& in, ModelConfig& config, MoeKind kind);

// Replaces attention by a gated delta net: in all but every `period`-th layer, unless the files say otherwise.
void read_delta_nets(const ConfigReader& in, ModelConfig& config, Index period);

}  // namespace tarn
