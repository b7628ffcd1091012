#pragma once

#include <span>

#include "models/checkpoint/checkpoint.h"

namespace tarn {

// The types that a model's floating-point matrices are given.
struct QuantPreset {
  std::string_view name;
  unsigned gguf_code;  // of general.file_type
  DType usual;
  DType sensitive;  // for the V and down projections, in half of the layers
  DType output;     // errors in the logits go straight into the text
};

std::span<const QuantPreset> quant_presets();

// A tensor's type under `preset`. Vectors, quantized matrices and those that need full precision keep theirs.
DType preset_type(const Checkpoint& checkpoint, std::string_view name, const QuantPreset& preset);

// The same once loaded, where a table that is only looked up stays in its file. `preset` may be null.
DType loaded_type(const Checkpoint& checkpoint, std::string_view name, const QuantPreset* preset);

}  // namespace tarn
