#pragma once

#include "ops/cpu/kernels/sums.h"
#include "ops/quant/encoders.h"

// How the CPU stores one KV head's quantized keys, or values, in a block of the cache.
//
// Each token has signed codes within ±127 and one scale. The codes are the right-hand matrix of Q·K or of P·V, laid out
// for four-byte dot products: a 32-bit word holds four terms of one column's sum, a cache line holds that word of 16
// columns, and a panel holds all the lines of those columns. The 64 scales, in f16, follow the panels.
//
//           a column is   word w holds                       with four bits, a line overlays
//   keys    a token       dimensions 4w to 4w + 3            words 2i and 2i + 1
//   values  a dimension   tokens w, w + 16, w + 32, w + 48   panels 2i and 2i + 1
//
// So no byte belongs to two tokens, and threads can store tokens independently.
namespace tarn::cpu {
namespace {

inline constexpr Index kPanelColumns = 16;
inline constexpr Index kValueWords = kBlockTokens / 4;
inline constexpr int kKeyZeroPoint = 128;  // keys are the unsigned side of their product
inline constexpr float kLargestHalf = 65504;

// Each format turns a head into the fields that it stores and their scale, and a vector of fields back into codes.
// Codes of keys come out plus their zero point.
struct Int8Format {
  static constexpr Index kFieldsPerByte = 1;

  template <int kZeroPoint>
  TARN_INLINE static std::uint16_t quantize(const float* x, Index count, std::uint8_t* fields) {
    const std::uint16_t scale = to_half(smaller(kLargestHalf, largest_magnitude(x, count) / 127));
    const float factor = reciprocal(from_half(scale));
    for (Index i = 0; i < count; i += kLanes) store_i8(fields + i, codes_of(x + i, factor, -127, 127));
    for (Index i = 0; i < count; ++i) fields[i] += kZeroPoint;
    return scale;
  }

  template <int kZeroPoint>
  TARN_INLINE static U32 codes(U32 bytes, Index /*field*/) {
    return bytes ^ (kZeroPoint == 0 ? 0 : kUnsignedBias * 0x01010101U);
  }
};

// Rotated heads are close to normally distributed, so the 16 levels are the Lloyd-Max quantizer of that. A
// field is a sign bit and the index of a magnitude.
struct Int4Format {
  static constexpr Index kFieldsPerByte = 2;
  static constexpr int kMagnitudes[8] = {6, 18, 31, 44, 58, 75, 96, 127};

  // The entry of `table` for the level that is nearest to each |x|.
  TARN_INLINE static F32 nearest(F32 x, const int (&table)[8]) {
    const auto magnitude = bits_as<F32>(bits_as<U32>(x) & 0x7FFFFFFFU);
    F32 entry = splat(static_cast<float>(table[0]));
    TARN_UNROLL
    for (int i = 1; i < 8; ++i) {
      const float middle = static_cast<float>(kMagnitudes[i - 1] + kMagnitudes[i]) / 2;
      entry = magnitude > middle ? splat(static_cast<float>(table[i])) : entry;
    }
    return entry;
  }

  // Tries a few places for the largest value, around the last level, and keeps the codes that point most nearly along
  // x. Their scale preserves the length along x: that of least squares would shrink every head, and unlike noise, such
  // a bias does not average out over tokens.
  template <int kZeroPoint>
  TARN_INLINE static std::uint16_t quantize(const float* x, Index count, std::uint8_t* fields) {
    const float largest = largest_magnitude(x, count);
    const float squared_length = sum_of_squares(x, count);
    float best_fit = 0;
    float best_factor = 0;
    float best_scale = largest / 127;  // stays for zeros and for NaN
    for (int place = 104; place <= 146; place += 6) {
      const float factor = reciprocal(largest) * static_cast<float>(place);
      float levels[kMaxHeadDim];
      const float correlation = sum_in_parts(count, [&](Index i, F32 part) {
        const F32 level = nearest(load(x + i) * factor, kMagnitudes);
        store(levels + i, level);
        return fma(level, bits_as<F32>(load<U32>(x + i) & 0x7FFFFFFFU), part);
      });
      const float fit = correlation / sum_of_squares(levels, count) * correlation;
      if (fit > best_fit) {
        best_fit = fit;
        best_factor = factor;
        best_scale = smaller(squared_length / correlation, kLargestHalf);  // also if both overflow
      }
    }
    for (Index i = 0; i < count; i += kLanes) {
      const I32 index = round_to_int(nearest(load(x + i) * best_factor, {0, 1, 2, 3, 4, 5, 6, 7}));
      store_i8(fields + i, index | bits_as<I32>(load<U32>(x + i) >> 31 << 3));
    }
    return to_half(smaller(kLargestHalf, best_scale));
  }

  struct Table {
    std::uint8_t codes[16];
  };

  static constexpr Table table_plus(int offset) {
    Table table = {};
    for (int i = 0; i < 16; ++i) table.codes[i] = offset + (i < 8 ? kMagnitudes[i] : -kMagnitudes[i - 8]);
    return table;
  }

  template <int kZeroPoint>
  TARN_INLINE static U32 codes(U32 bytes, Index field) {
    static constexpr Table kTable = table_plus(kZeroPoint == 0 ? 0 : kZeroPoint - kUnsignedBias);
    return look_up(kTable.codes, bytes >> static_cast<int>(4 * field) & 0x0F0F0F0FU);
  }
};

template <class Visitor>
TARN_INLINE void with_cache_format(DType type, const Visitor& visit) {
  type == DType::kQ4_0 ? visit(Int4Format{}) : visit(Int8Format{});
}

template <class Format>
struct CacheLayout {
  static constexpr Index kFields = Format::kFieldsPerByte;

  TARN_INLINE Index key_lines() const { return padded_dim / 4 / kFields; }  // in a panel

  // The offsets of the word that holds a column's terms.
  TARN_INLINE Index key_word(Index token, Index word) const {
    const Index line = token / kPanelColumns * key_lines() + word / kFields;
    return line * kCacheLine + token % kPanelColumns * 4;
  }
  TARN_INLINE static Index value_word(Index dimension, Index word) {
    const Index line = dimension / kPanelColumns / kFields * kValueWords + word;
    return line * kCacheLine + dimension % kPanelColumns * 4;
  }

  TARN_INLINE Index scale(Index token) const { return kBlockTokens * padded_dim / kFields + 2 * token; }

  // LayerLayout has room for a scale in every 32 dimensions, as CUDA needs. The rest is cleared, since blocks are saved
  // to files.
  TARN_INLINE void store_scale(std::uint16_t half, Index token, std::byte* data) const {
    for (Index i = 0; i < padded_dim / 32; ++i)
      store<std::uint16_t>(data + scale(i * kBlockTokens + token), i == 0 ? half : 0);
  }

  Index padded_dim;
};

inline void store_quantized_key(DType type, const float* x, Index padded_dim, Index slot, std::byte* keys) {
  with_cache_format(type, [&]<class Format>(Format) {
    const CacheLayout<Format> layout = {padded_dim};
    std::uint8_t fields[kMaxHeadDim];
    layout.store_scale(Format::template quantize<kKeyZeroPoint>(x, padded_dim, fields), slot, keys);
    for (Index word = 0; word < padded_dim / 4; word += layout.kFields) {
      std::uint32_t bytes = 0;
      for (Index i = 0; i < layout.kFields; ++i) bytes |= load<std::uint32_t>(fields + 4 * (word + i)) << 4 * i;
      store(keys + layout.key_word(slot, word), bytes);
    }
  });
}

inline void store_quantized_value(DType type, const float* x, Index padded_dim, Index slot, std::byte* values) {
  with_cache_format(type, [&]<class Format>(Format) {
    const CacheLayout<Format> layout = {padded_dim};
    std::uint8_t fields[kMaxHeadDim];
    layout.store_scale(Format::template quantize<0>(x, padded_dim, fields), slot, values);
    for (Index first = 0; first < padded_dim; first += kPanelColumns * layout.kFields) {
      std::byte* line = values + layout.value_word(first, slot % kValueWords) + slot / kValueWords;
      for (Index column = 0; column < kPanelColumns; ++column) {
        int byte = 0;
        for (Index i = 0; i < layout.kFields; ++i) byte |= fields[first + i * kPanelColumns + column] << 4 * i;
        line[4 * column] = static_cast<std::byte>(byte);
      }
    }
  });
}

}  // namespace
}  // namespace tarn::cpu
