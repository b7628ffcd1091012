#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "core/basics.h"

namespace tarn {

// How numbers are stored. The block types are GGUF's; ops/quant spells out their bits.
enum class DType {
  kF32,
  kF16,
  kBF16,
  kQ8_0,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2_K,
  kQ3_K,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kIQ4_NL,
  kIQ4_XS,
  kMXFP4,
  kIQ3_S,
  kIQ3_XXS,
  kIQ2_S,
  kIQ2_XS,
  kIQ2_XXS,
  kIQ1_S,
  kIQ1_M
};

// One block of a type: how many values it holds, in how many bytes. For repacking, it is made of 32-bit words, except
// that the bytes from narrow_begin to narrow_end are 16-bit fields, or a single byte.
struct BlockLayout {
  std::string_view name;
  unsigned gguf_code;
  Index values;
  Index bytes;
  Index narrow_begin;
  Index narrow_end;
};

inline constexpr std::array<BlockLayout, 23> kBlockLayouts = {{
    {"f32", 0, 1, 4, 0, 0},           {"f16", 1, 1, 2, 0, 2},        {"bf16", 30, 1, 2, 0, 2},
    {"q8_0", 8, 32, 34, 0, 2},        {"q4_0", 2, 32, 18, 0, 2},     {"q4_1", 3, 32, 20, 0, 4},
    {"q5_0", 6, 32, 22, 0, 2},        {"q5_1", 7, 32, 24, 0, 4},     {"q2_k", 10, 256, 84, 80, 84},
    {"q3_k", 11, 256, 110, 108, 110}, {"q4_k", 12, 256, 144, 0, 4},  {"q5_k", 13, 256, 176, 0, 4},
    {"q6_k", 14, 256, 210, 208, 210}, {"iq4_nl", 20, 32, 18, 0, 2},  {"iq4_xs", 23, 256, 136, 0, 4},
    {"mxfp4", 39, 32, 17, 0, 1},      {"iq3_s", 21, 256, 110, 0, 2}, {"iq3_xxs", 18, 256, 98, 0, 2},
    {"iq2_s", 22, 256, 82, 0, 2},     {"iq2_xs", 17, 256, 74, 0, 2}, {"iq2_xxs", 16, 256, 66, 0, 2},
    {"iq1_s", 19, 256, 50, 0, 2},     {"iq1_m", 29, 256, 56, 0, 0},
}};

constexpr const BlockLayout& layout_of(DType type) { return kBlockLayouts[static_cast<size_t>(type)]; }
constexpr bool is_quantized(DType type) { return layout_of(type).values > 1; }

// `values` must be a whole number of blocks.
constexpr Index bytes_of(DType type, Index values) { return values / layout_of(type).values * layout_of(type).bytes; }

// Calls `visit` with the type as a compile-time constant.
template <size_t kIndex = 0, class Visitor>
void with_type(DType type, const Visitor& visit) {
  if constexpr (kIndex < kBlockLayouts.size()) {
    constexpr auto kType = static_cast<DType>(kIndex);
    if (type == kType) return visit(std::integral_constant<DType, kType>{});
    with_type<kIndex + 1>(type, visit);
  }
}

}  // namespace tarn
