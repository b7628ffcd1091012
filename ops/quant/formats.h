#pragma once

#include "ops/quant/panel.h"

#if !defined(TARN_TARGET)  // a GPU's primitives have been included already
#include "ops/simd/simd.h"
#endif

// The bit layout of each weight type. Format<type>::unpack is the only code that reads it, on every instruction set and
// on CUDA. codebook_formats.h has the IQ1, IQ2 and IQ3 types.
namespace tarn::TARN_TARGET {
namespace {

// The same block of kLanes neighbouring rows. Offsets are those within one block of a file.
struct Block {
  const std::byte* data;
  Index first_row;
  Index interleaved_rows = cpu::kPanelRows;  // 1 reads a block as the file has it

  TARN_INLINE const std::byte* field(Index at, Index size) const {
    return data + at * interleaved_rows + first_row * size;
  }
  TARN_INLINE U32 word(Index at) const { return load<U32>(field(at, 4)); }
  TARN_INLINE U32 u8(Index at) const { return bits_as<U32>(load_i8(field(at, 1))) & 0xFFU; }
  TARN_INLINE U32 u16(Index at) const { return load_u16(field(at, 2)); }
  TARN_INLINE F32 f16(Index at) const { return load_f16(field(at, 2)); }

  // `count` bits from bit `first` of each of the four bytes at `at`, moved to bit `to`.
  TARN_INLINE U32 bits(Index at, int first, int count, int to = 0) const {
    const U32 moved = first >= to ? word(at) >> (first - to) : word(at) << (to - first);
    return moved & (((1U << count) - 1) << to) * 0x01010101U;
  }
};

TARN_INLINE U32 byte_of(U32 word, int index) { return word >> (8 * index) & 0xFFU; }

// One floating-point weight of each row.
struct FloatGroup {
  static constexpr int kGroupSize = 1;
  F32 value;
};

// Symmetric quantization has its zero point at the middle code. Asymmetric quantization stores a minimum.
enum class Symmetry { kSymmetric, kAsymmetric };

// Weights that share a scale: weight = scale * code + min. Codes are unsigned.
template <int kCodeBits, int kWeights, Symmetry kSymmetry = Symmetry::kSymmetric>
struct QuantGroup {
  static constexpr int kBits = kCodeBits;
  static constexpr int kGroupSize = kWeights;
  static constexpr bool kIsSymmetric = kSymmetry == Symmetry::kSymmetric;

  // four_codes(i) gives the codes of weights i to i + 3, a byte each.
  template <class FourCodes>
  TARN_INLINE static QuantGroup with_min(F32 scale, F32 min, const FourCodes& four_codes) {
    QuantGroup group;
    TARN_UNROLL
    for (int i = 0; i < kGroupSize; i += 4) group.codes[i / 4] = to_codes<kBits>(four_codes(i));
    group.scale = scale;
    group.min = min;
    return group;
  }

  template <class FourCodes>
  TARN_INLINE static QuantGroup symmetric(F32 scale, const FourCodes& four_codes) {
    return with_min(scale, scale * -static_cast<float>(1 << (kBits - 1)), four_codes);
  }

  Codes<kBits> codes[kGroupSize / 4];
  F32 scale;
  F32 min;
};

template <DType kType, class GroupType>
struct FormatOf {
  using Group = GroupType;
  static constexpr Index kValues = layout_of(kType).values;
  static constexpr Index kBytes = layout_of(kType).bytes;
  static constexpr int kGroups = kValues / Group::kGroupSize;
  static constexpr int kUnrolledGroups = kGroups;
};

template <DType kType>
struct Format;

// Calls visit(g) for each group of a block, in order.
template <class Format, class Visitor>
TARN_INLINE void for_each_group(const Visitor& visit) {
  TARN_NO_UNROLL
  for (int first = 0; first < Format::kGroups; first += Format::kUnrolledGroups) {
    TARN_UNROLL
    for (int g = 0; g < Format::kUnrolledGroups; ++g) visit(first + g);
  }
}

template <>
struct Format<DType::kF32> : FormatOf<DType::kF32, FloatGroup> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) { return {bits_as<F32>(b.word(0))}; }
};

template <>
struct Format<DType::kF16> : FormatOf<DType::kF16, FloatGroup> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) { return {b.f16(0)}; }
};

template <>
struct Format<DType::kBF16> : FormatOf<DType::kBF16, FloatGroup> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) { return {bits_as<F32>(b.u16(0) << 16)}; }
};

template <>
struct Format<DType::kQ8_0> : FormatOf<DType::kQ8_0, QuantGroup<8, 32>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::symmetric(b.f16(0), [&](int i) { return b.word(2 + i) ^ 0x80808080U; });
  }
};

// Sixteen bytes hold 32 codes: the first half in the low nibbles, the second in the high ones.
TARN_INLINE U32 nibbles(Block b, Index at, int i) { return b.bits(at + i % 16, i / 16 * 4, 4); }

// The same, with bit i of the word before them as the fifth bit of code i. The multiplication spreads four bits over
// four bytes.
TARN_INLINE U32 five_bit_codes(Block b, Index at, int i) {
  return nibbles(b, at, i) | ((b.word(at - 4) >> i & 15U) * 0x02040810U & 0x10101010U);
}

template <>
struct Format<DType::kQ4_0> : FormatOf<DType::kQ4_0, QuantGroup<4, 32>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::symmetric(b.f16(0), [&](int i) { return nibbles(b, 2, i); });
  }
};

template <>
struct Format<DType::kQ4_1> : FormatOf<DType::kQ4_1, QuantGroup<4, 32, Symmetry::kAsymmetric>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::with_min(b.f16(0), b.f16(2), [&](int i) { return nibbles(b, 4, i); });
  }
};

template <>
struct Format<DType::kQ5_0> : FormatOf<DType::kQ5_0, QuantGroup<5, 32>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::symmetric(b.f16(0), [&](int i) { return five_bit_codes(b, 6, i); });
  }
};

template <>
struct Format<DType::kQ5_1> : FormatOf<DType::kQ5_1, QuantGroup<5, 32, Symmetry::kAsymmetric>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::with_min(b.f16(0), b.f16(2), [&](int i) { return five_bit_codes(b, 8, i); });
  }
};

// Two bits of weight `w` of 256, from 64 bytes: each run of 32 bytes holds 128 weights, one pair of bits after another.
TARN_INLINE U32 bit_pairs(Block b, Index at, int w, int to = 0) {
  return b.bits(at + w / 128 * 32 + w % 32, w / 32 % 4 * 2, 2, to);
}

// One bit of weight `w` of 256, from 32 bytes.
TARN_INLINE U32 single_bits(Block b, Index at, int w, int to) { return b.bits(at + w % 32, w / 32, 1, to); }

// 16 bytes of 4-bit scale and minimum, 64 of codes, and a factor for each of the two.
template <>
struct Format<DType::kQ2_K> : FormatOf<DType::kQ2_K, QuantGroup<2, 16, Symmetry::kAsymmetric>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 both = byte_of(b.word(g / 4 * 4), g % 4);
    return Group::with_min(b.f16(80) * small_to_float(both & 15U), -b.f16(82) * small_to_float(both >> 4),
                           [&](int i) { return bit_pairs(b, 16, 16 * g + i); });
  }
};

// 32 bytes of third bits, 64 of low bits, 12 of 6-bit scales, and their factor.
template <>
struct Format<DType::kQ3_K> : FormatOf<DType::kQ3_K, QuantGroup<3, 16>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 scales = b.bits(96 + g / 4 % 2 * 4, g / 8 * 4, 4) | b.bits(104, g / 4 * 2, 2, 4);
    return Group::symmetric(b.f16(108) * (small_to_float(byte_of(scales, g % 4)) - 32.0F),
                            [&](int i) { return bit_pairs(b, 32, 16 * g + i) | single_bits(b, 0, 16 * g + i, 2); });
  }
};

// Q4_K and Q5_K start with two factors and 12 bytes of 6-bit scales (which = 0) and minimums (which = 1).
TARN_INLINE F32 six_bit_factor(Block b, int g, int which) {
  const Index at = 4 + 4 * which;
  const U32 four = g < 4 ? b.bits(at, 0, 6) : b.bits(12, 4 * which, 4) | b.bits(at, 6, 2, 4);
  return (which == 0 ? b.f16(0) : -b.f16(2)) * small_to_float(byte_of(four, g % 4));
}

template <>
struct Format<DType::kQ4_K> : FormatOf<DType::kQ4_K, QuantGroup<4, 32, Symmetry::kAsymmetric>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    return Group::with_min(six_bit_factor(b, g, 0), six_bit_factor(b, g, 1),
                           [&](int i) { return b.bits(16 + g / 2 * 32 + i, g % 2 * 4, 4); });
  }
};

template <>
struct Format<DType::kQ5_K> : FormatOf<DType::kQ5_K, QuantGroup<5, 32, Symmetry::kAsymmetric>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    return Group::with_min(six_bit_factor(b, g, 0), six_bit_factor(b, g, 1), [&](int i) {
      return b.bits(48 + g / 2 * 32 + i, g % 2 * 4, 4) | single_bits(b, 16, 32 * g + i, 4);
    });
  }
};

// 128 bytes of low nibbles, 64 of high bits, 16 signed scales, and their factor.
template <>
struct Format<DType::kQ6_K> : FormatOf<DType::kQ6_K, QuantGroup<6, 16>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const I32 scale = bits_as<I32>(b.word(192 + g / 4 * 4) << (24 - g % 4 * 8)) >> 24;
    return Group::symmetric(b.f16(208) * to_float(scale), [&](int i) {
      const int w = 16 * g + i;
      return b.bits(w / 128 * 64 + w % 64, w / 64 % 2 * 4, 4) | bit_pairs(b, 128, w, 4);
    });
  }
};

// The sixteen levels of the IQ4 types, plus 128.
TARN_TABLE std::uint8_t kIq4Levels[16] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};

template <>
struct Format<DType::kIQ4_NL> : FormatOf<DType::kIQ4_NL, QuantGroup<8, 32>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::symmetric(b.f16(0), [&](int i) { return look_up(kIq4Levels, nibbles(b, 2, i)); });
  }
};

// A factor, the top two bits of eight scales, their low nibbles, and 128 bytes of codes.
template <>
struct Format<DType::kIQ4_XS> : FormatOf<DType::kIQ4_XS, QuantGroup<8, 32>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 scale = (b.word(4) >> (4 * g) & 15U) | (b.u16(2) >> (2 * g) & 3U) << 4;
    return Group::symmetric(b.f16(0) * (small_to_float(scale) - 32.0F),
                            [&](int i) { return look_up(kIq4Levels, nibbles(b, 8 + 16 * g, i)); });
  }
};

// Twice the sixteen values of a 4-bit float, plus 16.
TARN_TABLE std::uint8_t kFp4Levels[16] = {16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4};

// The exponent of the scale, and 16 bytes of codes. The least scale, 2^-127, is read as zero.
template <>
struct Format<DType::kMXFP4> : FormatOf<DType::kMXFP4, QuantGroup<5, 32>> {
  TARN_INLINE static Group unpack(Block b, int /*group*/) {
    return Group::symmetric(bits_as<F32>(b.u8(0) << 23) * 0.5F,
                            [&](int i) { return look_up(kFp4Levels, nibbles(b, 1, i)); });
  }
};

}  // namespace
}  // namespace tarn::TARN_TARGET
