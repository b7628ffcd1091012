#pragma once

#include <arm_neon.h>

#include <cstdint>
#include <cstring>

#include "core/basics.h"

// NEON with dotprod. simd_scalar.h says what each primitive means.
namespace tarn::cpu {
namespace {

inline constexpr const char* kIsa = "neon";
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 32;

inline constexpr int kValueTileQueries = 3;
inline constexpr int kIntegerTileQueries = 8;

using F32 = float32x4_t;
using I32 = int32x4_t;
using U32 = uint32x4_t;

TARN_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
TARN_INLINE F32 to_float(I32 x) { return vcvtq_f32_s32(x); }

TARN_INLINE float max_of_lanes(F32 x) { return vmaxvq_f32(x); }
TARN_INLINE std::int32_t max_of_lanes(I32 x) { return vmaxvq_s32(x); }
TARN_INLINE std::int32_t sum_of_lanes(I32 x) { return vaddvq_s32(x); }

TARN_INLINE uint8x8_t load_64(const std::byte* from) { return vld1_u8(reinterpret_cast<const std::uint8_t*>(from)); }
TARN_INLINE U32 load_u16(const std::byte* from) { return vmovl_u16(vreinterpret_u16_u8(load_64(from))); }
TARN_INLINE I32 load_splat(const std::int32_t* from) { return vld1q_dup_s32(from); }

TARN_INLINE I32 load_i8(const std::byte* from) {
  std::int32_t four = 0;
  std::memcpy(&four, from, sizeof four);
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four)))));
}

TARN_INLINE void store_i8(void* to, I32 x) {
  const int16x4_t words = vmovn_s32(x);
  const std::int32_t four = vreinterpret_s32_s8(vmovn_s16(vcombine_s16(words, words)))[0];
  std::memcpy(to, &four, sizeof four);
}

TARN_INLINE float from_half(std::uint16_t half) { return vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)))[0]; }
TARN_INLINE std::uint16_t to_half(float x) { return vreinterpret_u16_f16(vcvt_f16_f32(vdupq_n_f32(x)))[0]; }
TARN_INLINE F32 load_f16(const std::byte* from) { return vcvt_f32_f16(vreinterpret_f16_u8(load_64(from))); }
TARN_INLINE F32 halves_to_float(U32 x) { return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(x))); }

TARN_INLINE void store_f16(std::byte* to, F32 x) {
  vst1_u8(reinterpret_cast<std::uint8_t*>(to), vreinterpret_u8_f16(vcvt_f16_f32(x)));
}

TARN_INLINE U32 look_up(const std::uint8_t (&table)[16], U32 indices) {
  return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(indices)));
}

TARN_INLINE U32 repeat_byte(U32 x, int index) {
  const U32 places = (U32{0, 4, 8, 12} + static_cast<std::uint32_t>(index)) * 0x01010101U;
  return vreinterpretq_u32_u8(vqtbl1q_u8(vreinterpretq_u8_u32(x), vreinterpretq_u8_u32(places)));
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256], const std::byte* indices) {
  const auto entry = [&](int lane) { return table[static_cast<std::uint8_t>(indices[4 * lane])]; };
  return U32{entry(0), entry(1), entry(2), entry(3)};
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256][4], const std::byte* indices, U32 columns) {
  const auto row = [&](int lane) {
    return vreinterpretq_u8_u32(vld1q_u32(table[static_cast<std::uint8_t>(indices[4 * lane])]));
  };
  const uint8x16x4_t rows = {{row(0), row(1), row(2), row(3)}};
  const U32 places = (columns & 3U) * 0x04040404U + U32{0x03020100U, 0x13121110U, 0x23222120U, 0x33323130U};
  return vreinterpretq_u32_u8(vqtbl4q_u8(rows, vreinterpretq_u8_u32(places)));
}

inline constexpr int kUnsignedBias = 128;

TARN_INLINE I32 add_byte_products(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
  return vdotq_s32(sum, vreinterpretq_s8_u32(unsigned_bytes), vreinterpretq_s8_u32(signed_bytes));
}

}  // namespace
}  // namespace tarn::cpu

#include "ops/simd/dot_neon.h"
