#pragma once

#include <cstdint>

#include "core/basics.h"

namespace tarn::cpu {

inline constexpr Index kQuantBlockSize = 32;  // values that share a scale, in activations and in the KV cache

// Activations quantized to int8, for a matmul with quantized weights: x = scale * q, with q within ±127.
struct QuantizedBlock {
  std::int8_t q[kQuantBlockSize];
  float scale;
  float sum;  // of the 32 values, to be multiplied by the weights' minimum
  // Of the first half of q, of the second half, and of all of it, to be multiplied by the weights' zero point.
  std::int32_t negated_sums[3];
};

}  // namespace tarn::cpu
