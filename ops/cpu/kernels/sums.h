#pragma once

#include "ops/cpu/kernels/kernels.h"
#include "ops/simd/simd.h"

// Long sums whose bits do not depend on the vector width: term i always goes into partial sum i % kPartialSums.
namespace tarn::cpu {
namespace {

inline constexpr int kSumVectors = kPartialSums / kLanes;

TARN_INLINE float total_of_parts(const void* partial_sums) {
  float parts[kPartialSums];
  std::memcpy(parts, partial_sums, sizeof parts);
  for (Index half = kPartialSums / 2; half > 0; half /= 2) {
    for (Index i = 0; i < half; ++i) parts[i] += parts[i + half];
  }
  return parts[0];
}

// Calls add(i, part) for each vector of a row, and returns the total of the parts.
template <class Add>
TARN_INLINE float sum_in_parts(Index count, const Add& add) {
  F32 parts[kSumVectors] = {};
  for (Index first = 0; first < count; first += kPartialSums) {
    TARN_UNROLL
    for (Index v = 0; v < kSumVectors; ++v) {
      if (first + v * kLanes < count) parts[v] = add(first + v * kLanes, parts[v]);
    }
  }
  return total_of_parts(parts);
}

TARN_INLINE float sum_of_squares(const float* x, Index count) {
  return sum_in_parts(count, [&](Index i, F32 part) {
    const F32 value = load_first(x + i, count - i);
    return fma(value, value, part);
  });
}

}  // namespace
}  // namespace tarn::cpu
