#pragma once

#include "ops/kv_layout.h"
#include "ops/simd/simd.h"

// The fast Walsh-Hadamard transform. It spreads an outlier over a head, whose dimensions then quantize well with one
// scale.
namespace tarn::cpu {
namespace {

// The stages within a run of kHadamardSize, in constant geometry: each pairs the halves and interleaves their sums and
// differences, which compilers can vectorize.
TARN_INLINE void short_butterflies(float* x) {
  constexpr Index kHalf = kHadamardSize / 2;
  TARN_UNROLL
  for (Index stage = 1; stage < kHadamardSize; stage *= 2) {
    float before[kHadamardSize];
    std::memcpy(before, x, sizeof before);
    for (Index i = 0; i < kHalf; ++i) {
      x[2 * i] = before[i] + before[kHalf + i];
      x[2 * i + 1] = before[i] - before[kHalf + i];
    }
  }
}

// In runs of the largest power of two that divides the head, which is nearly always all of it.
inline void hadamard(Index padded_dim, float* x) {
  const Index size = padded_dim & -padded_dim;
  for (Index first = 0; first < padded_dim; first += kHadamardSize) short_butterflies(x + first);
  for (Index half = kHadamardSize; half < size; half *= 2) {
    for (Index first = 0; first < padded_dim; first += 2 * half) {
      for (Index i = first; i < first + half; i += kLanes) {
        const F32 low = load(x + i);
        const F32 high = load(x + half + i);
        store(x + i, low + high);
        store(x + half + i, low - high);
      }
    }
  }
  const float factor = 1 / __builtin_sqrtf(static_cast<float>(size));
  for (Index i = 0; i < padded_dim; i += kLanes) store(x + i, load(x + i) * factor);
}

}  // namespace
}  // namespace tarn::cpu
