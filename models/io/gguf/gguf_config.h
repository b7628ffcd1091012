#pragma once

#include "models/io/gguf/gguf_file.h"

// A model's sizes and settings, to and from GGUF's keys.
namespace tarn {

// Scalings that come worked out, as a divisor for each frequency: Llama 3's, and LongRoPE's two.
inline constexpr const char* kDivisors = "rope_freqs.weight";
inline constexpr const char* kShortDivisors = "rope_factors_short.weight";
inline constexpr const char* kLongDivisors = "rope_factors_long.weight";

// GGUF has no key for this. Gemma 3 27B, which alone has one, is known by its depth.
double implied_query_factor(const ModelConfig& c);

// Refuses what the keys alone show that tarn cannot run.
const Family& read_gguf_family(const GgufFile& file);

// Takes the tensors that belong to the config out of `tensors`.
ModelConfig read_gguf_config(const GgufFile& file, TensorMap& tensors);

// The inverse. It adds those tensors to the checkpoint, and folds what has no key into its weights.
void export_config(Checkpoint& checkpoint, GgufHeader& header);

}  // namespace tarn
