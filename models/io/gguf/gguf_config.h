#pragma once

#include "models/families/family.h"
#include "models/io/gguf/gguf_file.h"

// A model's sizes and settings, to and from GGUF's keys.
namespace tarn {

// GGUF stores some RoPE scalings as tensors, with a divisor for each frequency: Llama 3's, and LongRoPE's two.
inline constexpr const char* kRopeFactors = "rope_freqs.weight";
inline constexpr const char* kShortRopeFactors = "rope_factors_short.weight";
inline constexpr const char* kLongRopeFactors = "rope_factors_long.weight";

// Refuses what the keys alone show that tarn cannot run.
const Family& read_gguf_family(const GgufFile& file);

// Takes the tensors that belong to the config out of `tensors`.
ModelConfig read_gguf_config(const GgufFile& file, TensorMap& tensors);

// Takes those of the MTP layers out too. If the family can run it, it returns the first layer's, as mtp.h names them.
TensorMap take_mtp_tensors(const GgufFile& file, const ModelConfig& config, TensorMap& tensors);

// The inverse of read_gguf_config. It adds the config's tensors to the checkpoint, and folds what has no key into its
// weights.
void export_config(Checkpoint& checkpoint, GgufHeader& header);

}  // namespace tarn
