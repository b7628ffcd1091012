#pragma once

#include <set>

#include "alloc/allocator.h"
#include "models/checkpoint/quant_preset.h"
#include "models/layers/parts.h"
#include "ops/backend.h"

namespace tarn {

// Throws unless the tensors are those that the config calls for, in their shapes, and no others.
void check_tensors(const Checkpoint& checkpoint);

// Whether this matrix is loaded as two, each with half of its rows: the Q projection and gate of gated attention.
bool is_parted(const ModelConfig& config, std::string_view name);

struct WeightOptions {
  const QuantPreset* preset = nullptr;   // converts floating-point weights
  Index max_resident_bytes = kMaxBytes;  // the matrices beyond this many bytes stay in their file
  Index context = 0;                     // as asked for, which chooses between LongRoPE's two scalings
};

// The matrices that would not fit WeightOptions::max_resident_bytes.
std::set<std::string, std::less<>> matrices_left_in_file(const Checkpoint& checkpoint, const WeightOptions& options);

// The checkpoint has been checked, and must outlive the weights.
Weights load_weights(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend);

}  // namespace tarn
