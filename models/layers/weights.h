#pragma once

#include <set>

#include "alloc/allocator.h"
#include "models/checkpoint/quant_preset.h"
#include "models/layers/parts.h"
#include "ops/backend.h"

namespace tarn {

struct WeightOptions {
  const QuantPreset* preset = nullptr;   // converts floating-point weights
  Index max_resident_bytes = kMaxBytes;  // the matrices beyond this many bytes stay in their file
  Index context = 0;                     // as asked for, which chooses between LongRoPE's two scalings
  bool is_dry_run = false;               // only sizes matter, so no tensor is read
};

// The matrices that would not fit WeightOptions::max_resident_bytes.
std::set<std::string, std::less<>> matrices_left_in_file(const Checkpoint& checkpoint, const WeightOptions& options);

// The checkpoint has been checked, and must outlive the weights.
Weights load_weights(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend);

// Those of `model.mtp`. They get what the model's own leave of WeightOptions::max_resident_bytes.
MtpWeights load_mtp_weights(const Checkpoint& model, const WeightOptions& options, Backend& backend);

}  // namespace tarn
