#pragma once

#include <cstdint>

#include "core/basics.h"

namespace tarn::cpu {

inline constexpr Index kQuantBlockSize = 32;  // activations that share a scale

inline constexpr int kBlockZeroPoint = 8;
inline constexpr int kHalfBlockZeroPoint = 32;

// Activations quantized to int8, for a matmul with quantized weights: x = scale * q, with q within ±127.
struct QuantizedBlock {
  std::int8_t q[kQuantBlockSize];
  float scale;
  float sum;  // of the 32 values, to be multiplied by the weights' minimum
  // What the weights' zero point adds to an integer dot product: minus the zero point, times the sum of q. These are
  // for the commonest types, Q4_0 and Q6_K, whose inner loops then only load them. Other types shift them.
  std::int32_t offset;           // for a zero point of kBlockZeroPoint
  std::int32_t half_offsets[2];  // of each half of q, for kHalfBlockZeroPoint
};

}  // namespace tarn::cpu
