#pragma once

#include "ops/cpu/kernels/sums.h"

// The gated delta net; see DeltaShape. A column of its memory stays in one lane, and tokens are taken one by one, so
// the bits depend neither on the vector width nor on where a text is cut into steps.
namespace tarn::cpu {
namespace {

inline void convolve(const ConvolutionJob& job, Index first, Index count, float length, float* out) {
  for (Index i = first; i < first + count; i += kLanes) {
    const Index left = first + count - i;
    F32 sum = {};
    for (Index tap = job.first_tap; tap < job.conv_kernel_size; ++tap)
      sum = fma(load_first(job.inputs[tap] + i, left), load_first(job.weights + tap * job.channels + i, left), sum);
    store_first(out + i, left, sum / (exp(-sum) + 1.0F));
  }
  if (length == 0) return;
  const float factor = length / __builtin_sqrtf(sum_of_squares(out + first, count) + kLengthEpsilon);
  for (Index i = first; i < first + count; i += kLanes)
    store_first(out + i, first + count - i, load_first(out + i, first + count - i) * factor);
}

// One pass over the slab for each token: it writes that token, reads it out, and looks up the next one's key.
inline void run_slab(const SlabJob job) {
  constexpr Index kVectors = kSlabCols / kLanes;
  const float* slab = job.slab;
  F32 recalled[kVectors] = {};
  for (Index i = 0; i < job.key_size; ++i) {
    TARN_UNROLL
    for (Index v = 0; v < kVectors; ++v)
      recalled[v] = fma(splat(job.key[i]), load(slab + i * kSlabCols + v * kLanes), recalled[v]);
  }
  for (Index token = 0; token < job.tokens; ++token, slab = job.next_slab) {
    const Index at = token * job.stride;
    const Index next_at = token + 1 < job.tokens ? at + job.stride : at;
    const float decay = job.decay[at];
    F32 change[kVectors];
    F32 out[kVectors] = {};
    TARN_UNROLL
    for (Index v = 0; v < kVectors; ++v) {
      change[v] = (load(job.value + at + v * kLanes) - recalled[v] * decay) * job.strength[at];
      recalled[v] = F32{};
    }
    for (Index i = 0; i < job.key_size; ++i) {
      const F32 key = splat(job.key[at + i]);
      const F32 query = splat(job.query[at + i]);
      const F32 next_key = splat(job.key[next_at + i]);
      TARN_UNROLL
      for (Index v = 0; v < kVectors; ++v) {
        const F32 cell = fma(key, change[v], load(slab + i * kSlabCols + v * kLanes) * decay);
        store(job.next_slab + i * kSlabCols + v * kLanes, cell);
        out[v] = fma(query, cell, out[v]);
        recalled[v] = fma(next_key, cell, recalled[v]);
      }
    }
    TARN_UNROLL
    for (Index v = 0; v < kVectors; ++v) store(job.out + token * job.out_stride + v * kLanes, out[v]);
  }
}

}  // namespace
}  // namespace tarn::cpu
