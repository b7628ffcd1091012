#pragma once

#include "ops/cpu/kernels/matmul.h"
#include "ops/cpu/kernels/sums.h"
#include "ops/quant/encoders.h"

// Attention with an online softmax, one cache block at a time, read in place.
//
// A block's keys are a strip, so the scores are an ordinary product. Its values lie in slices of 32 channels: one
// quantization block for each token, then the next slice. A key that a query may not see gets a weight of exactly
// zero, which changes no bit of that query's state.
namespace tarn::cpu {
namespace {

// A view of one query's unfinished softmax; see kSoftmaxExtra.
template <class Float>
struct Softmax {
  Float* values;
  Index width;

  TARN_INLINE Float* weight_sums() const { return values + width; }
  TARN_INLINE Float& top_score() const { return values[width + kPartialSums]; }
  TARN_INLINE Float& shrink() const { return values[width + kPartialSums + 1]; }
};

// Finite, so that the difference of two is never NaN.
inline constexpr float kNoScore = -0x1p127F;

// Takes a block's scores into the top score. There is no branch on whether it rose, since no CPU could foresee that.
TARN_INLINE void raise_top(float* scores, Index visible, Index window, Softmax<float> state) {
  for (Index key = 0; key < smaller(visible - window, kBlockTokens); ++key) scores[key] = -kInfinity;
  for (Index key = larger<Index>(visible, 0); key < kBlockTokens; ++key) scores[key] = -kInfinity;
  F32 highest = splat(state.top_score());
  TARN_UNROLL
  for (Index key = 0; key < kBlockTokens; key += kLanes) highest = larger(load(scores + key), highest);
  const float top = max_of_lanes(highest);
  const F32 shrink = exp(splat(state.top_score() - top));
  state.shrink() = load<float>(&shrink);
  state.top_score() = top;
}

// Turns a block's scores into weights.
TARN_INLINE void weigh_scores(float* scores, Softmax<float> state) {
  const float top = state.top_score();
  F32 parts[kSumVectors];
  for (Index v = 0; v < kSumVectors; ++v) parts[v] = load(state.weight_sums() + v * kLanes) * state.shrink();
  TARN_UNROLL
  for (Index key = 0; key < kBlockTokens; key += kLanes) {
    const F32 weight = exp(load(scores + key) - top);
    store(scores + key, weight);
    parts[key / kLanes % kSumVectors] += weight;
  }
  for (Index v = 0; v < kSumVectors; ++v) store(state.weight_sums() + v * kLanes, parts[v]);
}

// Shrinks the sums of kQueries queries and adds one slice of `keys` values. value(key, v) is a vector of that slice.
template <int kQueries, class Value>
TARN_INLINE void add_weighted(const Value& value, Index keys, const float* weights, const float* shrinks, float* sums,
                              Index sums_stride) {
  F32 tile[kQueries][kSpanVectors];
  TARN_UNROLL
  for (int i = 0; i < kQueries * kSpanVectors; ++i) {
    const Index at = i / kSpanVectors * sums_stride;
    tile[i / kSpanVectors][i % kSpanVectors] = load(sums + at + i % kSpanVectors * kLanes) * shrinks[at];
  }
  for (Index key = 0; key < keys; ++key) {
    TARN_UNROLL
    for (int v = 0; v < kSpanVectors; ++v) {
      const F32 channels = value(key, v);
      TARN_UNROLL
      for (int q = 0; q < kQueries; ++q) tile[q][v] = fma(channels, splat(weights[q * kBlockTokens + key]), tile[q][v]);
    }
  }
  TARN_UNROLL
  for (int i = 0; i < kQueries * kSpanVectors; ++i) {
    store(sums + i / kSpanVectors * sums_stride + i % kSpanVectors * kLanes, tile[i / kSpanVectors][i % kSpanVectors]);
  }
}

// Also prefetches the next keys, a little with each value: blocks lie far apart, so the CPU cannot foresee them.
template <DType kType>
[[gnu::flatten]] void add_values(Codec<kType> codec, const AttentionJob& job, const std::byte* slice, Index keys,
                                 const float* weights, const std::byte* next_keys, float* states) {
  constexpr Index kBytes = bytes_of(kType, kQuantSpan);
  const Index queries = job.queries.rows;
  const Index width = job.queries.cols;
  const Index step = (job.values_at - job.keys_at) / kBlockTokens / (width / kQuantSpan);
  const Index stride = width + kSoftmaxExtra;
  for (Index channel = 0; channel < width; channel += kQuantSpan, slice += kBlockTokens * kBytes) {
    const auto add_for_all = [&](const auto& value) {
      for_each_tile<kValueTileQueries>(queries, [&](Index query, auto count) {
        const Softmax<float> state = {states + query * stride, width};
        add_weighted<count>(value, keys, weights + query * kBlockTokens, &state.shrink(), state.values + channel,
                            stride);
      });
    };
    const auto stored = [&](Index key, Index v) {
      if (v == 0) prefetch<kBytes, Level::kL2>(next_keys + (channel / kQuantSpan * kBlockTokens + key) * step);
      return codec.decode(slice + key * kBytes, v * kLanes);
    };
    if (queries <= kValueTileQueries) {
      add_for_all(stored);
      continue;
    }
    F32 decoded[kBlockTokens][kSpanVectors];
    for (Index key = 0; key < keys; ++key) {
      TARN_UNROLL
      for (int v = 0; v < kSpanVectors; ++v) decoded[key][v] = stored(key, v);
    }
    add_for_all([&](Index key, Index v) { return decoded[key][v]; });
  }
}

inline void attend(const AttentionJob& job, Index chunk, float* scores, float* states) {
  const Index queries = job.queries.rows;
  const Index width = job.queries.cols;
  const auto state = [&](Index query) { return Softmax<float>{states + query * (width + kSoftmaxExtra), width}; };
  std::memset(states, 0, queries * (width + kSoftmaxExtra) * sizeof(float));
  for (Index query = 0; query < queries; ++query) state(query).top_score() = kNoScore;

  const Index context = job.first_position + queries / job.queries_per_token;
  const Index end = smaller((chunk + 1) * kChunkTokens, context);
  const Index oldest_block = (job.first_position - job.window + 1) / kBlockTokens;
  for (Index first = larger(chunk * kChunkTokens, oldest_block * kBlockTokens); first < end; first += kBlockTokens) {
    const std::byte* block = job.blocks[first / kBlockTokens];
    multiply(job.key_type, block + job.keys_at, job.queries, scores);
    for (Index query = 0, visible = job.first_position - first + 1; query < queries; ++visible) {
      for (Index i = 0; i < job.queries_per_token; ++i, ++query) {
        raise_top(scores + query * kBlockTokens, visible, job.window, state(query));
      }
    }
    for (Index query = 0; query < queries; ++query) weigh_scores(scores + query * kBlockTokens, state(query));
    with_codec(job.value_type, [&](auto codec, Index /*block_bytes*/) {
      const Index keys = smaller(kBlockTokens, end - first);
      const std::byte* next = first + keys < context ? job.blocks[first / kBlockTokens + 1] : block;
      add_values(codec, job, block + job.values_at, keys, scores, next + job.keys_at, states);
    });
  }
}

inline void merge_softmax(const float* state, Index width, float* total) {
  const float state_top = Softmax<const float>{state, width}.top_score();
  float& total_top = Softmax<float>{total, width}.top_score();
  const float top = larger(state_top, total_top);
  const F32 state_weight = exp(splat(state_top - top));
  const F32 total_weight = exp(splat(total_top - top));
  for (Index i = 0; i < width + kPartialSums; i += kLanes) {
    store(total + i, fma(load(state + i), state_weight, load(total + i) * total_weight));
  }
  total_top = top;
}

inline void finish_softmax(const float* state, float sink, Index width, Index count, float* out) {
  const Softmax<const float> softmax = {state, width};
  const F32 sunk = exp(splat(sink - softmax.top_score()));
  const float factor = 1 / (total_of_parts(softmax.weight_sums()) + load<float>(&sunk));
  for (Index i = 0; i < count; i += kLanes) store_first(out + i, count - i, load(state + i) * factor);
}

}  // namespace
}  // namespace tarn::cpu
