#pragma once

#include <cstdint>
#include <cstring>

#include "core/basics.h"

// The reference implementation, with vectors of one lane. Every other instruction set does exactly this in each lane.
namespace tarn::cpu {
namespace {

inline constexpr const char* kIsa = "scalar";
inline constexpr int kLanes = 1;
inline constexpr int kRegisters = 16;  // for vectors

inline constexpr int kValueTileQueries = 1;
inline constexpr int kIntegerTileQueries = 1;

using F32 = float;
using I32 = std::int32_t;
using U32 = std::uint32_t;

TARN_INLINE F32 fma(F32 a, F32 b, F32 c) { return __builtin_fmaf(a, b, c); }
TARN_INLINE F32 to_float(I32 x) { return static_cast<float>(x); }

TARN_INLINE float max_of_lanes(F32 x) { return x; }
TARN_INLINE std::int32_t max_of_lanes(I32 x) { return x; }
TARN_INLINE std::int32_t sum_of_lanes(I32 x) { return x; }

TARN_INLINE I32 load_i8(const std::byte* from) { return static_cast<std::int8_t>(*from); }
TARN_INLINE U32 load_u16(const std::byte* from) { return static_cast<U32>(from[0]) | static_cast<U32>(from[1]) << 8; }

// One number, in every lane.
TARN_INLINE I32 load_splat(const std::int32_t* from) { return *from; }

// `x` is within the range of int8.
TARN_INLINE void store_i8(void* to, I32 x) { *static_cast<std::int8_t*>(to) = static_cast<std::int8_t>(x); }

TARN_INLINE float from_half(std::uint16_t half) {
  const U32 sign = (half & 0x8000U) << 16;
  const U32 magnitude = (half & 0x7FFFU) << 13;
  if (magnitude >= 0x7C00U << 13) return __builtin_bit_cast(float, sign | magnitude | 0x7F800000U);
  return __builtin_bit_cast(float, sign | magnitude) * 0x1p112F;  // corrects the exponent's bias, for subnormals too
}

// Rounds to the nearest, ties to even.
TARN_INLINE std::uint16_t to_half(float x) {
  const U32 sign = __builtin_bit_cast(U32, x) >> 16 & 0x8000U;
  const U32 bits = __builtin_bit_cast(U32, x) & 0x7FFFFFFFU;
  U32 half = 0;
  if (bits >= 0x47800000U) {  // 65536 and up, or NaN
    half = bits > 0x7F800000U ? 0x7E00U : 0x7C00U;
  } else if (bits < 0x38800000U) {  // subnormal: a float near 0.5 has the same spacing, so the addition rounds
    half = __builtin_bit_cast(U32, __builtin_fabsf(x) + 0.5F) - 0x3F000000U;
  } else {
    half = (bits - (112U << 23) + 0xFFFU + (bits >> 13 & 1U)) >> 13;
  }
  return static_cast<std::uint16_t>(sign | half);
}

TARN_INLINE F32 load_f16(const std::byte* from) { return from_half(static_cast<std::uint16_t>(load_u16(from))); }

// Each lane is below 65536.
TARN_INLINE F32 halves_to_float(U32 x) { return from_half(static_cast<std::uint16_t>(x)); }

TARN_INLINE void store_f16(std::byte* to, F32 x) {
  const std::uint16_t half = to_half(x);
  std::memcpy(to, &half, sizeof half);
}

// Replaces each byte, which is below 16, by its entry in the table.
TARN_INLINE U32 look_up(const std::uint8_t (&table)[16], U32 indices) {
  U32 entries = 0;
  for (int shift = 0; shift < 32; shift += 8) entries |= U32{table[indices >> shift & 15]} << shift;
  return entries;
}

// Four copies of one of the lane's bytes.
TARN_INLINE U32 repeat_byte(U32 x, int index) { return (x >> (8 * index) & 0xFFU) * 0x01010101U; }

// Each lane's entry in the table. The indices are bytes in memory, one lane's four bytes after the last one's.
TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256], const std::byte* indices) {
  return table[static_cast<std::uint8_t>(*indices)];
}

// The same for a table of four columns. The low two bits of `columns` choose among them.
TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256][4], const std::byte* indices, U32 columns) {
  return table[static_cast<std::uint8_t>(*indices)][columns & 3];
}

// What the instruction set wants subtracted from each of the unsigned bytes of add_byte_products(): 0, or 128 if it
// multiplies only signed bytes.
inline constexpr int kUnsignedBias = 0;

// The sum plus four unsigned bytes · four signed bytes. The first two products must add up to a number that fits 16
// signed bits, and so must the last two, since x86 without VNNI saturates there.
TARN_INLINE I32 add_byte_products(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<std::uint8_t>(unsigned_bytes >> shift) * static_cast<std::int8_t>(signed_bytes >> shift);
  return sum;
}

}  // namespace
}  // namespace tarn::cpu

#include "ops/simd/dot_scalar.h"
