#pragma once

#include "ops/cpu/kernels/integer_attention.h"
#include "ops/cpu/kernels/matmul.h"
#include "ops/cpu/kernels/online_softmax.h"
#include "ops/quant/encoders.h"

// Flash attention, one KV cache block at a time, read in place.
//
// Floating-point keys are laid out as one strip of weights, so their scores are an ordinary matmul. Floating-point
// values lie in slices of 32 dimensions: that slice of each token, then the next. For the quantized types, see
// integer_attention.h.
namespace tarn::cpu {
namespace {

// With a quantized cache, this many queries go through all the steps together, so that their scores and sums stay in
// the L1 cache beside the block.
inline constexpr Index kQueriesInL1 = 16;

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

template <DType kType>
[[gnu::flatten]] void add_float_values(CacheReader slice, Index keys, Index queries, const float* weights,
                                       OnlineSoftmax<float> states) {
  constexpr Index kBytes = bytes_of(kType, kQuantBlockSize);
  const Index padded_dim = states.padded_dim;
  for (Index channel = 0; channel < padded_dim; channel += kQuantBlockSize, slice = slice + kBlockTokens * kBytes) {
    const auto add_for_all = [&](const auto& value) {
      for_each_tile<kValueTileQueries>(queries, [&](Index query, auto count) {
        add_weighted<count>(value, keys, weights + query * kBlockTokens, &states[query].rescale(),
                            states[query].values + channel, padded_dim + kSoftmaxExtra);
      });
    };
    const auto stored = [&](Index key, Index v) {
      if (const Index within = v * kBytes / kBlockVectors; within % kCacheLine == 0)
        slice.prefetch(key * kBytes + within);
      return Codec<kType>::decode(slice.data + key * kBytes, v * kLanes);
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

// Scores = Q·K, for `count` of the job's queries from `first` on.
inline void score_keys(const AttentionJob& job, CacheReader keys, Index first, Index count, float* scores) {
  const Index dim = job.padded_dim;
  if (!is_quantized(job.key_type)) {
    return matmul(job.key_type, keys.data, {count, dim, job.queries + first * dim, dim, nullptr}, scores);
  }
  with_cache_format(job.key_type, [&]<class Format>(Format) {
    score_quantized_keys<Format>(keys, {dim}, job.query_codes + first * dim, job.query_scales + first, count, scores);
  });
}

// Output += softmax(scores)·V, where only the first `keys` of the block have been written.
inline void add_values(DType type, CacheReader values, Index keys, Index queries, float* scores,
                       OnlineSoftmax<float> states) {
  if (!is_quantized(type)) {
    update_softmax<exp>(queries, scores, states);
    const auto add = type == DType::kF16 ? add_float_values<DType::kF16> : add_float_values<DType::kF32>;
    return add(values, keys, queries, scores, states);
  }
  update_softmax<fast_exp>(queries, scores, states);
  with_cache_format(type, [&]<class Format>(Format) {
    add_quantized_values<Format>(values, {states.padded_dim}, keys, queries, scores, states);
  });
}

inline void attend(const AttentionJob& job, Index split, float* scores, float* state_rows) {
  const Index queries = job.tokens * job.queries_per_token;
  const OnlineSoftmax<float> states = {state_rows, job.padded_dim};
  std::memset(state_rows, 0, queries * (job.padded_dim + kSoftmaxExtra) * sizeof(float));
  for (Index query = 0; query < queries; ++query) states[query].max_score() = kNoScore;

  const bool is_integer = is_quantized(job.key_type) && is_quantized(job.value_type);
  const Index pass_tokens = is_integer ? ceil_div(kQueriesInL1, job.queries_per_token) : job.tokens;
  const Index oldest_block = (job.positions[0] - job.window + 1) / kBlockTokens;
  const Index context = job.positions[job.tokens - 1] + 1;
  const Index end = smaller((split + 1) * kSplitTokens, context);
  for (Index first = larger(split * kSplitTokens, oldest_block * kBlockTokens); first < end; first += kBlockTokens) {
    const std::byte* block = job.blocks[first / kBlockTokens];
    const std::byte* next = first + kBlockTokens < context ? job.blocks[first / kBlockTokens + 1] : block;
    const CacheReader keys = {block + job.keys_offset, next + job.keys_offset};
    // The matmul of floating-point keys prefetches what follows them, which is these values.
    const CacheReader values = {block + job.values_offset,
                                is_quantized(job.key_type) ? next + job.values_offset : keys.ahead};
    for (Index token = 0; token < job.tokens;) {
      const Index query = token * job.queries_per_token;
      const Index count = smaller(pass_tokens * job.queries_per_token, queries - query);
      score_keys(job, keys, query, count, scores);
      for (Index i = 0; i < count; ++token) {
        for (Index head = 0; head < job.queries_per_token; ++head, ++i)
          mask_scores(job.positions[token] - first + 1, job.window, scores + i * kBlockTokens);
      }
      add_values(job.value_type, values, smaller(kBlockTokens, end - first), count, scores, states[query]);
    }
  }
}

}  // namespace
}  // namespace tarn::cpu
