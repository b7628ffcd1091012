#pragma once

#include "ops/cpu/kernels/sums.h"

// Gated DeltaNet; see DeltaShape. This is the recurrent form, token by token, and a column of the state stays in one
// lane. So the bits depend neither on the vector width nor on how a prompt is chunked.
namespace tarn::cpu {
namespace {

inline void causal_conv(const ConvolutionJob& job, Index first, Index count, float length, float* out) {
  for (Index i = first; i < first + count; i += kLanes) {
    const Index left = first + count - i;
    F32 sum = {};
    for (Index tap = job.first_tap; tap < job.conv_kernel_size; ++tap)
      sum = fma(load_first(job.inputs[tap] + i, left), load_first(job.weights + tap * job.channels + i, left), sum);
    store_first(out + i, left, sum / (exp(-sum) + 1.0F));
  }
  if (length == 0) return;
  const float factor = length / __builtin_sqrtf(sum_of_squares(out + first, count) + kL2NormEpsilon);
  for (Index i = first; i < first + count; i += kLanes)
    store_first(out + i, first + count - i, load_first(out + i, first + count - i) * factor);
}

// One pass over the tile for each token: it updates the state, computes the output, and computes kᵀS for the next
// token's key.
inline void gated_delta_rule(const DeltaRuleJob job) {
  constexpr Index kVectors = kStateTileCols / kLanes;
  const float* tile = job.tile;
  F32 predicted[kVectors] = {};
  for (Index i = 0; i < job.key_head_dim; ++i) {
    TARN_UNROLL
    for (Index v = 0; v < kVectors; ++v)
      predicted[v] = fma(splat(job.key[i]), load(tile + i * kStateTileCols + v * kLanes), predicted[v]);
  }
  for (Index token = 0; token < job.tokens; ++token, tile = job.next_tile) {
    const Index at = token * job.stride;
    const Index next_at = token + 1 < job.tokens ? at + job.stride : at;
    const float decay = job.decay[at];
    F32 delta[kVectors];
    F32 out[kVectors] = {};
    TARN_UNROLL
    for (Index v = 0; v < kVectors; ++v) {
      delta[v] = (load(job.value + at + v * kLanes) - predicted[v] * decay) * job.beta[at];
      predicted[v] = F32{};
    }
    for (Index i = 0; i < job.key_head_dim; ++i) {
      const F32 key = splat(job.key[at + i]);
      const F32 query = splat(job.query[at + i]);
      const F32 next_key = splat(job.key[next_at + i]);
      TARN_UNROLL
      for (Index v = 0; v < kVectors; ++v) {
        const F32 cell = fma(key, delta[v], load(tile + i * kStateTileCols + v * kLanes) * decay);
        store(job.next_tile + i * kStateTileCols + v * kLanes, cell);
        out[v] = fma(query, cell, out[v]);
        predicted[v] = fma(next_key, cell, predicted[v]);
      }
    }
    TARN_UNROLL
    for (Index v = 0; v < kVectors; ++v) store(job.out + token * job.out_stride + v * kLanes, out[v]);
  }
}

}  // namespace
}  // namespace tarn::cpu
