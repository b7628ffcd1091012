#pragma once

#include "ops/quant/formats.h"

// It is written in terms of the primitives, so it must come after them.
#include <ggml/iq_codebooks.h>

// The IQ1, IQ2 and IQ3 types, which use vector quantization: a block holds indices into a codebook, whose entries are
// four or eight weights. Every block but IQ1_M's starts with the factor of its scales.
namespace tarn::TARN_TARGET {
namespace {

// A group takes so many instructions that unrolling a whole block would only slow the build.
template <DType kType, class Group, int kUnrolledWeights = 32>
struct CodebookFormatOf : FormatOf<kType, Group> {
  static constexpr int kUnrolledGroups = kUnrolledWeights / Group::kGroupSize;
};

// Number `index` of the kBits-bit fields that start at `at`, in the low bits. Those after it are above.
template <int kBits>
TARN_INLINE U32 fields_from(Block b, Index at, int index) {
  return b.word(at + index * kBits / 32 * 4) >> (index * kBits % 32);
}

// Where byte number `index` of those that start at `at` is, for gather_words().
TARN_INLINE const std::byte* byte_at(Block b, Index at, int index) {
  return b.field(at + index / 4 * 4, 4) + index % 4;
}

// Of two entries of eight weights that share a word, the one that the second bit of `choice` picks.
TARN_INLINE U32 one_of_two(U32 both, U32 choice) { return both >> (choice & 2U) & 0x33333333U; }

// A stored scale s stands for 2s + 1.
TARN_INLINE F32 odd_scale(U32 stored) { return small_to_float(stored + stored + 1U); }

// The codebook's entries for a group, a nibble for each weight. entry(j) gives those of weights 8j to 8j + 7.
template <class Group>
struct Entries {
  template <class Entry>
  TARN_INLINE explicit Entries(const Entry& entry) {
    TARN_UNROLL
    for (int j = 0; j < Group::kGroupSize / 8; ++j) eights[j] = entry(j);
  }

  // The nibbles of weights i to i + 3, a byte each.
  TARN_INLINE U32 four(int i) const { return eights[i / 8] >> (i % 8) & 0x0F0F0F0FU; }

  U32 eights[Group::kGroupSize / 8];
};

// A group whose nibbles are indices into `levels`.
template <class Group, class Entry>
TARN_INLINE Group group_of_levels(F32 scale, const std::uint8_t (&levels)[16], const Entry& entry) {
  const Entries<Group> entries(entry);
  return Group::symmetric(scale, [&](int i) { return look_up(levels, entries.four(i)); });
}

// Moves the bits of a byte, each a weight's sign, to the top bits of those weights' nibbles. The mask leaves each
// nibble its own bit, and the addition carries that to the top.
TARN_INLINE U32 eight_signs(U32 bytes, int index) {
  return ((repeat_byte(bytes, index) & 0x88442211U) + 0x00446677U) & 0x88888888U;
}

// The same for the low seven bits, with an eighth sign that makes the number of negative ones even. The first
// multiplication makes four copies, seven bits apart, and the second counts. The factor's top nibble is masked out; it
// keeps GCC from multiplying by shifts and additions, which is slower.
TARN_INLINE U32 even_signs(U32 bits) {
  const U32 seven = (bits & 127U) * 0xB1020408U & 0x08888888U;
  return seven | (seven * 0x11111111U & 0x80000000U);
}

// The three magnitudes of the IQ2 types, and from the ninth on their negatives, plus 64.
TARN_TABLE std::uint8_t kIq2Levels[16] = {72, 89, 107, 0, 0, 0, 0, 0, 56, 39, 21};

// Each group has a word of four indices, and one of four times seven signs and a scale.
template <>
struct Format<DType::kIQ2_XXS> : CodebookFormatOf<DType::kIQ2_XXS, QuantGroup<7, 32>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 signs = b.word(6 + 8 * g);
    return group_of_levels<Group>(b.f16(0) * 0.125F * odd_scale(signs >> 28), kIq2Levels, [&](int j) {
      return gather_words(kIq2XxsCodebook, byte_at(b, 2 + 8 * g, j)) | even_signs(signs >> (7 * j));
    });
  }
};

// 32 times a 9-bit index and seven signs, and 16 scales.
template <>
struct Format<DType::kIQ2_XS> : CodebookFormatOf<DType::kIQ2_XS, QuantGroup<7, 16>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 both = b.word(2 + 4 * g);
    const F32 scale = b.f16(0) * 0.125F * odd_scale(fields_from<4>(b, 66, g) & 15U);
    return group_of_levels<Group>(scale, kIq2Levels, [&](int j) {
      const U32 entries = gather_words(kIq2XsCodebook, byte_at(b, 2 + 4 * g, 2 * j));
      return one_of_two(entries, both >> (16 * j + 7)) | even_signs(both >> (16 * j + 9));
    });
  }
};

// The low bytes of 32 indices, 256 signs, the indices' top two bits, and 16 scales. With so many fields, it pays to
// unroll further, which makes their places constants.
template <>
struct Format<DType::kIQ2_S> : CodebookFormatOf<DType::kIQ2_S, QuantGroup<7, 16>, 128> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 signs = b.word(34 + g / 2 * 4);
    const U32 high = fields_from<4>(b, 66, g);
    const F32 scale = b.f16(0) * 0.125F * odd_scale(fields_from<4>(b, 74, g) & 15U);
    return group_of_levels<Group>(scale, kIq2Levels, [&](int j) {
      const int byte = g % 2 * 2 + j;
      return gather_words(kIq2SCodebook, byte_at(b, 2 + g / 2 * 4, byte), high >> (2 * j)) | eight_signs(signs, byte);
    });
  }
};

// Half the eight magnitudes of IQ3_XXS, and their negatives, plus 32.
TARN_TABLE std::uint8_t kIq3XxsLevels[16] = {34, 38, 42, 46, 50, 54, 58, 63, 30, 26, 22, 18, 14, 10, 6, 1};

// 64 indices, and for each group a word of four times seven signs and a scale.
template <>
struct Format<DType::kIQ3_XXS> : CodebookFormatOf<DType::kIQ3_XXS, QuantGroup<6, 32>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 signs = b.word(66 + 4 * g);
    const auto entry = [&](int k) { return gather_words(kIq3XxsCodebook, byte_at(b, 2 + 8 * g, k)); };
    return group_of_levels<Group>(b.f16(0) * 0.5F * odd_scale(signs >> 28), kIq3XxsLevels, [&](int j) {
      return entry(2 * j) | entry(2 * j + 1) << 4 | even_signs(signs >> (7 * j));
    });
  }
};

// The eight magnitudes of IQ3_S, and their negatives, plus 16.
TARN_TABLE std::uint8_t kIq3SLevels[16] = {17, 19, 21, 23, 25, 27, 29, 31, 15, 13, 11, 9, 7, 5, 3, 1};

// The low bytes of 64 indices, their ninth bits, 256 signs, and 8 scales.
template <>
struct Format<DType::kIQ3_S> : CodebookFormatOf<DType::kIQ3_S, QuantGroup<5, 32>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 high = fields_from<8>(b, 66, g) << 2;
    const U32 signs = b.word(74 + 4 * g);
    const auto entry = [&](int k) {
      return gather_words(kIq3SCodebook, byte_at(b, 2 + 8 * g, k)) >> (high >> k & 4U) & 0x0F0F0F0FU;
    };
    return group_of_levels<Group>(b.f16(0) * odd_scale(fields_from<4>(b, 106, g) & 15U), kIq3SLevels,
                                  [&](int j) { return entry(2 * j) | entry(2 * j + 1) << 4 | eight_signs(signs, j); });
  }
};

// The entry of the IQ1 codebook whose index has the low three bits of `high` as its top ones.
TARN_INLINE U32 iq1_entry(const std::byte* low, U32 high) {
  return one_of_two(gather_words(kIq1Codebook, low, high), high >> 1);
}

// The low bytes of 32 indices. Then 16 bits for each group: its indices' top three bits, a scale, and the sign of a
// shift by an eighth, which the minimum takes care of.
template <>
struct Format<DType::kIQ1_S> : CodebookFormatOf<DType::kIQ1_S, QuantGroup<4, 32, Symmetry::kAsymmetric>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 rest = fields_from<16>(b, 34, g);
    const Entries<Group> entries([&](int j) { return iq1_entry(byte_at(b, 2 + 4 * g, j), rest >> (3 * j)); });
    const F32 scale = b.f16(0) * odd_scale(rest >> 12 & 7U);
    const F32 shift = bits_as<F32>((rest >> 15) << 31 | bits_as<std::uint32_t>(0.125F));
    return Group::with_min(scale, scale * (shift - 1.0F), [&](int i) { return entries.four(i); });
  }
};

// Eight times the levels of IQ1_M, plus 16: shifted up by an eighth, and from the ninth on down.
TARN_TABLE std::uint8_t kIq1MLevels[16] = {9, 17, 25, 0, 0, 0, 0, 0, 7, 15, 23};

// The low bytes of 32 indices, and a nibble for each with its top three bits and the sign of its shift. Then four times
// 16 bits: four 3-bit scales, and a nibble of their factor.
template <>
struct Format<DType::kIQ1_M> : CodebookFormatOf<DType::kIQ1_M, QuantGroup<5, 16>> {
  TARN_INLINE static Group unpack(Block b, int g) {
    const U32 parts = (b.word(48) >> 12 & 0x000F000FU) | (b.word(52) >> 4 & 0x0F000F00U);
    const F32 factor = halves_to_float((parts | parts >> 12) & 0xFFFFU);
    const F32 scale = factor * 0.125F * odd_scale(fields_from<16>(b, 48, g / 4) >> (g % 4 * 3) & 7U);
    const U32 high = fields_from<8>(b, 32, g);
    return group_of_levels<Group>(scale, kIq1MLevels, [&](int j) {
      const U32 nibble = high >> (4 * j);
      return iq1_entry(byte_at(b, g / 2 * 4, g % 2 * 2 + j), nibble) | (nibble & 8U) * 0x11111111U;
    });
  }
};

}  // namespace
}  // namespace tarn::TARN_TARGET
