#pragma once

#include "ops/cpu/kernels/matmul.h"
#include "ops/cpu/kernels/sums.h"
#include "ops/quant/encoders.h"

// Flash attention (an online softmax), one KV cache block at a time, read in place.
//
// A block's keys are laid out as one strip of weights, so the scores are an ordinary matmul. Its values lie in slices
// of 32 dimensions: one quantization block for each token, then the next slice. A masked key gets a weight of exactly
// zero, which changes no bit of that query's state.
namespace tarn::cpu {
namespace {

// A view of one query's online softmax; see kSoftmaxExtra.
template <class Float>
struct OnlineSoftmax {
  Float* values;
  Index padded_dim;

  TARN_INLINE Float* exp_sums() const { return values + padded_dim; }
  TARN_INLINE Float& max_score() const { return values[padded_dim + kPartialSums]; }
  TARN_INLINE Float& rescale() const { return values[padded_dim + kPartialSums + 1]; }
};

// Finite, so that the difference of two is never NaN.
inline constexpr float kNoScore = -0x1p127F;

// Masks a block's scores and updates the running maximum. There is no branch on whether that rose, since it would be
// unpredictable.
TARN_INLINE void update_max_score(float* scores, Index visible, Index window, OnlineSoftmax<float> state) {
  for (Index key = 0; key < smaller(visible - window, kBlockTokens); ++key) scores[key] = -kInfinity;
  for (Index key = larger<Index>(visible, 0); key < kBlockTokens; ++key) scores[key] = -kInfinity;
  F32 highest = splat(state.max_score());
  TARN_UNROLL
  for (Index key = 0; key < kBlockTokens; key += kLanes) highest = larger(load(scores + key), highest);
  const float new_max = max_of_lanes(highest);
  const F32 rescale = exp(splat(state.max_score() - new_max));
  state.rescale() = load<float>(&rescale);
  state.max_score() = new_max;
}

// Replaces a block's scores by exp(score - max), and adds those to the denominator.
TARN_INLINE void exponentiate_scores(float* scores, OnlineSoftmax<float> state) {
  const float new_max = state.max_score();
  F32 parts[kSumVectors];
  for (Index v = 0; v < kSumVectors; ++v) parts[v] = load(state.exp_sums() + v * kLanes) * state.rescale();
  TARN_UNROLL
  for (Index key = 0; key < kBlockTokens; key += kLanes) {
    const F32 weight = exp(load(scores + key) - new_max);
    store(scores + key, weight);
    parts[key / kLanes % kSumVectors] += weight;
  }
  for (Index v = 0; v < kSumVectors; ++v) store(state.exp_sums() + v * kLanes, parts[v]);
}

// Rescales the accumulators of kQueries queries and adds one slice of `keys` values. value(key, v) is a vector of that
// slice.
template <int kQueries, class Value>
TARN_INLINE void add_weighted(const Value& value, Index keys, const float* weights, const float* rescales, float* sums,
                              Index sums_stride) {
  F32 tile[kQueries][kBlockVectors];
  TARN_UNROLL
  for (int i = 0; i < kQueries * kBlockVectors; ++i) {
    const Index at = i / kBlockVectors * sums_stride;
    tile[i / kBlockVectors][i % kBlockVectors] = load(sums + at + i % kBlockVectors * kLanes) * rescales[at];
  }
  for (Index key = 0; key < keys; ++key) {
    TARN_UNROLL
    for (int v = 0; v < kBlockVectors; ++v) {
      const F32 channels = value(key, v);
      TARN_UNROLL
      for (int q = 0; q < kQueries; ++q) tile[q][v] = fma(channels, splat(weights[q * kBlockTokens + key]), tile[q][v]);
    }
  }
  TARN_UNROLL
  for (int i = 0; i < kQueries * kBlockVectors; ++i) {
    store(sums + i / kBlockVectors * sums_stride + i % kBlockVectors * kLanes,
          tile[i / kBlockVectors][i % kBlockVectors]);
  }
}

// Also prefetches the next keys, a little with each value: blocks lie far apart, so the hardware prefetcher misses
// them.
template <DType kType>
[[gnu::flatten]] void add_values(Codec<kType> codec, const AttentionJob& job, const std::byte* slice, Index keys,
                                 const float* weights, const std::byte* next_keys, float* states) {
  constexpr Index kBytes = bytes_of(kType, kQuantBlockSize);
  const Index queries = job.queries.rows;
  const Index padded_dim = job.queries.cols;
  const Index step = (job.values_offset - job.keys_offset) / kBlockTokens / (padded_dim / kQuantBlockSize);
  const Index stride = padded_dim + kSoftmaxExtra;
  for (Index channel = 0; channel < padded_dim; channel += kQuantBlockSize, slice += kBlockTokens * kBytes) {
    const auto add_for_all = [&](const auto& value) {
      for_each_tile<kValueTileQueries>(queries, [&](Index query, auto count) {
        const OnlineSoftmax<float> state = {states + query * stride, padded_dim};
        add_weighted<count>(value, keys, weights + query * kBlockTokens, &state.rescale(), state.values + channel,
                            stride);
      });
    };
    const auto stored = [&](Index key, Index v) {
      if (v == 0) prefetch<kBytes, Level::kL2>(next_keys + (channel / kQuantBlockSize * kBlockTokens + key) * step);
      return codec.decode(slice + key * kBytes, v * kLanes);
    };
    if (queries <= kValueTileQueries) {
      add_for_all(stored);
      continue;
    }
    F32 decoded[kBlockTokens][kBlockVectors];
    for (Index key = 0; key < keys; ++key) {
      TARN_UNROLL
      for (int v = 0; v < kBlockVectors; ++v) decoded[key][v] = stored(key, v);
    }
    add_for_all([&](Index key, Index v) { return decoded[key][v]; });
  }
}

inline void attend(const AttentionJob& job, Index split, float* scores, float* states) {
  const Index queries = job.queries.rows;
  const Index padded_dim = job.queries.cols;
  const auto state = [&](Index query) {
    return OnlineSoftmax<float>{states + query * (padded_dim + kSoftmaxExtra), padded_dim};
  };
  std::memset(states, 0, queries * (padded_dim + kSoftmaxExtra) * sizeof(float));
  for (Index query = 0; query < queries; ++query) state(query).max_score() = kNoScore;

  const Index context = job.first_position + queries / job.queries_per_token;
  const Index end = smaller((split + 1) * kSplitTokens, context);
  const Index oldest_block = (job.first_position - job.window + 1) / kBlockTokens;
  for (Index first = larger(split * kSplitTokens, oldest_block * kBlockTokens); first < end; first += kBlockTokens) {
    const std::byte* block = job.blocks[first / kBlockTokens];
    matmul(job.key_type, block + job.keys_offset, job.queries, scores);
    for (Index query = 0, visible = job.first_position - first + 1; query < queries; ++visible) {
      for (Index i = 0; i < job.queries_per_token; ++i, ++query) {
        update_max_score(scores + query * kBlockTokens, visible, job.window, state(query));
      }
    }
    for (Index query = 0; query < queries; ++query) exponentiate_scores(scores + query * kBlockTokens, state(query));
    with_codec(job.value_type, [&](auto codec, Index /*block_bytes*/) {
      const Index keys = smaller(kBlockTokens, end - first);
      const std::byte* next = first + keys < context ? job.blocks[first / kBlockTokens + 1] : block;
      add_values(codec, job, block + job.values_offset, keys, scores, next + job.keys_offset, states);
    });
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
