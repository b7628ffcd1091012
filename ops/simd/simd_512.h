#pragma once

// GCC 12 warns of the deliberately undefined vectors in its own intrinsics.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#include <cstdint>

#include "core/basics.h"
#include "ops/simd/gather_x86.h"

// AVX-512 F, BW, DQ and VL, but for the integer dot product. simd_scalar.h says what each primitive means.
namespace tarn::cpu {
namespace {

inline constexpr int kLanes = 16;
inline constexpr int kRegisters = 32;

inline constexpr int kValueTileQueries = 8;
inline constexpr int kIntegerTileQueries = 8;
inline constexpr int kUnsignedBias = 0;

using F32 = float __attribute__((vector_size(64)));
using I32 = std::int32_t __attribute__((vector_size(64)));
using U32 = std::uint32_t __attribute__((vector_size(64)));

TARN_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
TARN_INLINE F32 to_float(I32 x) { return __builtin_convertvector(x, F32); }

TARN_INLINE float max_of_lanes(F32 x) { return _mm512_reduce_max_ps(x); }
TARN_INLINE std::int32_t max_of_lanes(I32 x) { return _mm512_reduce_max_epi32(__m512i(x)); }
TARN_INLINE std::int32_t sum_of_lanes(I32 x) { return _mm512_reduce_add_epi32(__m512i(x)); }

TARN_INLINE __m128i load_128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
TARN_INLINE __m256i load_256(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
TARN_INLINE I32 load_i8(const std::byte* from) { return I32(_mm512_cvtepi8_epi32(load_128(from))); }
TARN_INLINE U32 load_u16(const std::byte* from) { return U32(_mm512_cvtepu16_epi32(load_256(from))); }
TARN_INLINE I32 load_splat(const std::int32_t* from) { return *from + I32{}; }

TARN_INLINE void store_i8(void* to, I32 x) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm512_cvtsepi32_epi8(__m512i(x)));
}

TARN_INLINE float from_half(std::uint16_t half) { return _cvtsh_ss(half); }
TARN_INLINE std::uint16_t to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
TARN_INLINE F32 load_f16(const std::byte* from) { return _mm512_cvtph_ps(load_256(from)); }
TARN_INLINE F32 halves_to_float(U32 x) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(x))); }

TARN_INLINE void store_f16(std::byte* to, F32 x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

TARN_INLINE U32 look_up(const std::uint8_t (&table)[16], U32 indices) {
  return U32(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(table)), __m512i(indices)));
}

TARN_INLINE U32 repeat_byte(U32 x, int index) {
  const U32 first_bytes = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
  return U32(_mm512_shuffle_epi8(__m512i(x), __m512i((first_bytes + index) * 0x01010101U)));
}

TARN_INLINE U32 join(__m256i low, __m256i high) {
  return U32(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256], const std::byte* indices) {
  return join(gather_eight(table, indices), gather_eight(table, indices + 32));
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256][4], const std::byte* indices, U32 columns) {
  return join(gather_eight(table, indices, _mm512_extracti64x4_epi64(__m512i(columns), 0)),
              gather_eight(table, indices + 32, _mm512_extracti64x4_epi64(__m512i(columns), 1)));
}

}  // namespace
}  // namespace tarn::cpu
