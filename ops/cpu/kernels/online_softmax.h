#pragma once

#include "ops/cpu/kernels/sums.h"

// The online softmax of flash attention, one block of keys at a time. A masked key gets a weight of exactly zero, which
// changes no bit of that query's state.
namespace tarn::cpu {
namespace {

// A view of one query's online softmax; see kSoftmaxExtra.
template <class Float>
struct OnlineSoftmax {
  Float* values;
  Index padded_dim;

  TARN_INLINE Float* exp_sums() const { return values + padded_dim; }
  TARN_INLINE Float& max_score() const { return values[padded_dim + kPartialSums]; }
  // What the latest block multiplies the earlier sums by, and the scale of its weights if they are quantized.
  TARN_INLINE Float& rescale() const { return values[padded_dim + kPartialSums + 1]; }
  TARN_INLINE Float& weight_scale() const { return values[padded_dim + kPartialSums + 2]; }

  // That of a later query.
  TARN_INLINE OnlineSoftmax operator[](Index query) const {
    return {values + query * (padded_dim + kSoftmaxExtra), padded_dim};
  }
};

// Finite, so that the difference of two is never NaN.
inline constexpr float kNoScore = -0x1p127F;

// Keeps the scores of the last `window` of a block's first `visible` keys.
TARN_INLINE void mask_scores(Index visible, Index window, float* scores) {
  for (Index key = 0; key < smaller(visible - window, kBlockTokens); ++key) scores[key] = -kInfinity;
  for (Index key = larger<Index>(visible, 0); key < kBlockTokens; ++key) scores[key] = -kInfinity;
}

// Replaces a block's scores by exp(score - max) for each query, and updates its maximum and its denominator. Each
// step is a loop of its own, so that the long latencies of several queries overlap. There is no branch on whether the
// maximum rose, since it would be unpredictable.
template <F32 kExp(F32)>
TARN_INLINE void update_softmax(Index queries, float* scores, OnlineSoftmax<float> states) {
  for (Index query = 0; query < queries; ++query) {
    const OnlineSoftmax<float> state = states[query];
    F32 highest = splat(state.max_score());
    TARN_UNROLL
    for (Index key = 0; key < kBlockTokens; key += kLanes)
      highest = larger(load(scores + query * kBlockTokens + key), highest);
    const float new_max = max_of_lanes(highest);
    const F32 rescale = kExp(splat(state.max_score() - new_max));
    state.rescale() = load<float>(&rescale);
    state.max_score() = new_max;
  }
  for (Index query = 0; query < queries; ++query, scores += kBlockTokens) {
    const OnlineSoftmax<float> state = states[query];
    const float new_max = state.max_score();
    F32 parts[kSumVectors];
    for (Index v = 0; v < kSumVectors; ++v) parts[v] = load(state.exp_sums() + v * kLanes) * state.rescale();
    TARN_UNROLL
    for (Index key = 0; key < kBlockTokens; key += kLanes) {
      const F32 weight = kExp(load(scores + key) - new_max);
      store(scores + key, weight);
      parts[key / kLanes % kSumVectors] += weight;
    }
    for (Index v = 0; v < kSumVectors; ++v) store(state.exp_sums() + v * kLanes, parts[v]);
  }
}

inline void merge_softmax(const float* state, Index padded_dim, float* total) {
  const float state_max = OnlineSoftmax<const float>{state, padded_dim}.max_score();
  float& total_max = OnlineSoftmax<float>{total, padded_dim}.max_score();
  const float new_max = larger(state_max, total_max);
  const F32 state_weight = exp(splat(state_max - new_max));
  const F32 total_weight = exp(splat(total_max - new_max));
  for (Index i = 0; i < padded_dim + kPartialSums; i += kLanes) {
    store(total + i, fma(load(state + i), state_weight, load(total + i) * total_weight));
  }
  total_max = new_max;
}

inline void finish_softmax(const float* state, float sink, Index padded_dim, Index count, float* out) {
  const OnlineSoftmax<const float> softmax = {state, padded_dim};
  const F32 sink_weight = exp(splat(sink - softmax.max_score()));
  const float factor = 1 / (total_of_parts(softmax.exp_sums()) + load<float>(&sink_weight));
  for (Index i = 0; i < count; i += kLanes) store_first(out + i, count - i, load(state + i) * factor);
}

}  // namespace
}  // namespace tarn::cpu
