#pragma once

#include "ops/cpu/kernels/online_softmax.h"
#include "ops/cpu/kernels/quantized_cache.h"

// Attention's two products in 8-bit integers, for one block of a quantized KV cache:
//
//   score[key] = (query codes · key codes) * query scale * key scale
//   output += (weight codes · value codes) * weight scale,  where weight codes quantize weight[key] * value scale[key]
//
// Without VNNI, x86 adds each two neighbouring products in 16 bits. So the scales of queries and of weights are chosen
// to bound the sums of such pairs, which costs far less accuracy than giving up a bit.
namespace tarn::cpu {
namespace {

inline constexpr Index kTilePanels = 2;
inline constexpr Index kTileColumns = kTilePanels * kPanelColumns;

// One head's keys or values, and those to prefetch meanwhile, at the same offsets and so at the same pace. Blocks lie
// far apart, so the hardware would miss their starts, and a burst of prefetches would stall the current loads.
struct CacheReader {
  TARN_INLINE void prefetch(Index offset) const { __builtin_prefetch(ahead + offset, 0, 2); }  // to L2

  TARN_INLINE const std::byte* at(Index offset) const {
    prefetch(offset);
    return data + offset;
  }

  TARN_INLINE CacheReader operator+(Index offset) const { return {data + offset, ahead + offset}; }

  const std::byte* data;
  const std::byte* ahead;
};

// A pair's codes add up to at most 128 in magnitude, and a key's are at most 255 with their zero point.
inline QueryScale quantize_query(const float* x, Index padded_dim, std::int8_t* codes) {
  float pair_sums[kMaxHeadDim / 2];
  for (Index i = 0; i < padded_dim / 2; ++i) pair_sums[i] = x[2 * i] + x[2 * i + 1];
  const float scale = larger(largest_magnitude(pair_sums, padded_dim / 2), largest_magnitude(x, padded_dim)) / 127;
  const float factor = reciprocal(scale);
  I32 sum = {};
  for (Index i = 0; i < padded_dim; i += kLanes) {
    const I32 rounded = codes_of(x + i, factor, -127, 127);
    store_i8(codes + i, rounded);
    sum += rounded;
  }
  return {scale, sum_of_lanes(sum)};
}

// Replaces a block's weights by kValueWords words of codes, and returns their scale. A pair's codes add up to at most
// 256, and a value's are within ±127.
TARN_INLINE float quantize_weights(const float* value_scales, float* weights) {
  constexpr Index kVectors = kValueWords / kLanes;
  F32 scaled[kVectors][4];
  F32 largest = splat(1e-30F);  // not zero, even if every key is masked
  TARN_UNROLL
  for (Index v = 0; v < kVectors; ++v) {
    TARN_UNROLL
    for (Index byte = 0; byte < 4; ++byte) {
      const Index key = byte * kValueWords + v * kLanes;
      scaled[v][byte] = load(weights + key) * load(value_scales + key);
    }
    largest = larger(larger(scaled[v][0] + scaled[v][1], scaled[v][2] + scaled[v][3]), largest);
  }
  const float bound = max_of_lanes(largest);
  const F32 factor = splat(255 / bound);
  TARN_UNROLL
  for (Index v = 0; v < kVectors; ++v) {
    // Adding 2^23 rounds a code into the lowest byte, with two bytes of zeros above it.
    const auto code = [&](Index byte) { return bits_as<U32>(fma(scaled[v][byte], factor, splat(0x1p23F))); };
    const U32 word = (code(0) & 0xFFU) | code(1) << 8 | code(2) << 16 | code(3) << 24;
    store(weights + v * kLanes, word ^ kUnsignedBias * 0x01010101U);
  }
  return bound * (1.0F / 255);
}

TARN_INLINE U32 splat_word(const void* from) { return load<std::uint32_t>(from) + U32{}; }

// The scores of kQueries queries for kLanes keys from `key` on, and for the same lanes of the next panel.
template <class Format, int kQueries>
TARN_INLINE void score_tile(CacheReader keys, CacheLayout<Format> layout, Index key, const std::int8_t* queries,
                            const QueryScale* scales, float* scores) {
  I32 dots[kQueries][kTilePanels];
  TARN_UNROLL
  for (int q = 0; q < kQueries; ++q) dots[q][0] = dots[q][1] = (kUnsignedBias - kKeyZeroPoint) * scales[q].sum + I32{};
  const CacheReader panels[] = {keys + layout.key_word(key, 0), keys + layout.key_word(key + kPanelColumns, 0)};
  for (Index line = 0; line < layout.key_lines(); ++line) {
    const U32 bytes[] = {load<U32>(panels[0].at(line * kCacheLine)), load<U32>(panels[1].at(line * kCacheLine))};
    TARN_UNROLL
    for (Index field = 0; field < layout.kFields; ++field) {
      const U32 codes[] = {Format::template codes<kKeyZeroPoint>(bytes[0], field),
                           Format::template codes<kKeyZeroPoint>(bytes[1], field)};
      TARN_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        const U32 query = splat_word(queries + q * layout.padded_dim + 4 * (line * layout.kFields + field));
        TARN_UNROLL
        for (Index p = 0; p < kTilePanels; ++p) dots[q][p] = add_byte_products(dots[q][p], codes[p], query);
      }
    }
  }
  TARN_UNROLL
  for (Index p = 0; p < kTilePanels; ++p, key += kPanelColumns) {
    const F32 key_scales = load_f16(keys.at(layout.scale(key)));
    TARN_UNROLL
    for (int q = 0; q < kQueries; ++q)
      store(scores + q * kBlockTokens + key, to_float(dots[q][p]) * key_scales * scales[q].scale);
  }
}

// Rescales the sums of kQueries queries and adds their weighted values, in kLanes dimensions from `dimension` on, and
// in the same lanes of the next panel.
template <class Format, int kQueries>
TARN_INLINE void value_tile(CacheReader values, CacheLayout<Format> layout, Index dimension, const float* weights,
                            OnlineSoftmax<float> states) {
  I32 dots[kQueries][kTilePanels] = {};
  I32 biases[kTilePanels] = {};  // what weights of zero come to
  const CacheReader panel = values + layout.value_word(dimension, 0);
  // Unrolled, GCC would reorder the sums and spill them.
  TARN_NO_UNROLL
  for (Index word = 0; word < kValueWords; ++word) {
    U32 bytes = {};
    U32 codes[kTilePanels];
    TARN_UNROLL
    for (Index p = 0; p < kTilePanels; ++p) {
      const Index field = p % layout.kFields;
      if (field == 0) bytes = load<U32>(panel.at(layout.value_word(p * kPanelColumns, word)));
      codes[p] = Format::template codes<0>(bytes, field);
      if (kUnsignedBias != 0) biases[p] = add_byte_products(biases[p], kUnsignedBias * 0x01010101U + U32{}, codes[p]);
    }
    TARN_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const U32 weight = splat_word(weights + q * kBlockTokens + word);
      TARN_UNROLL
      for (Index p = 0; p < kTilePanels; ++p) dots[q][p] = add_byte_products(dots[q][p], weight, codes[p]);
    }
  }
  TARN_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    const F32 scale = splat(states[q].weight_scale());
    const F32 rescale = splat(states[q].rescale());
    TARN_UNROLL
    for (Index p = 0; p < kTilePanels; ++p) {
      float* sums = states[q].values + dimension + p * kPanelColumns;
      store(sums, fma(to_float(dots[q][p] - biases[p]), scale, load(sums) * rescale));
    }
  }
}

// Calls tile(first query, their count as a constant, first column) for all the tiles of a product.
template <class Tile>
TARN_INLINE void for_each_integer_tile(Index queries, Index columns, const Tile& tile) {
  for_each_tile<kIntegerTileQueries>(queries, [&](Index query, auto count) {
    for (Index first = 0; first < columns; first += kTileColumns) {
      for (Index lane = 0; lane < kPanelColumns; lane += kLanes) tile(query, count, first + lane);
    }
  });
}

template <class Format>
[[gnu::flatten, gnu::noinline]] void score_quantized_keys(CacheReader keys, CacheLayout<Format> layout,
                                                          const std::int8_t* codes, const QueryScale* scales,
                                                          Index queries, float* scores) {
  for_each_integer_tile(queries, kBlockTokens, [&](Index query, auto count, Index key) {
    score_tile<Format, count>(keys, layout, key, codes + query * layout.padded_dim, scales + query,
                              scores + query * kBlockTokens);
  });
}

// Slots from `keys` on hold stale bytes. Their weights are zero, but their scales could be NaN.
template <class Format>
[[gnu::flatten, gnu::noinline]] void add_quantized_values(CacheReader values, CacheLayout<Format> layout, Index keys,
                                                          Index queries, float* weights, OnlineSoftmax<float> states) {
  float value_scales[kBlockTokens];
  for (Index key = 0; key < kBlockTokens; key += kLanes)
    store(value_scales + key, load_f16(values.at(layout.scale(key))));
  for (Index key = keys; key < kBlockTokens; ++key) value_scales[key] = 0;
  for (Index query = 0; query < queries; ++query)
    states[query].weight_scale() = quantize_weights(value_scales, weights + query * kBlockTokens);
  for_each_integer_tile(queries, layout.padded_dim, [&](Index query, auto count, Index dimension) {
    value_tile<Format, count>(values, layout, dimension, weights + query * kBlockTokens, states[query]);
  });
}

}  // namespace
}  // namespace tarn::cpu
