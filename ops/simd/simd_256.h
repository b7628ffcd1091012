#pragma once

#include <immintrin.h>

#include <cstdint>

#include "core/basics.h"
#include "ops/simd/gather_x86.h"

// AVX2 with FMA and F16C, but for the integer dot product. simd_scalar.h says what each primitive means.
namespace tarn::cpu {
namespace {

inline constexpr int kLanes = 8;
inline constexpr int kRegisters = 16;

inline constexpr int kValueTileQueries = 3;
inline constexpr int kIntegerTileQueries = 4;
inline constexpr int kUnsignedBias = 0;

using F32 = float __attribute__((vector_size(32)));
using I32 = std::int32_t __attribute__((vector_size(32)));
using U32 = std::uint32_t __attribute__((vector_size(32)));

TARN_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
TARN_INLINE F32 to_float(I32 x) { return __builtin_convertvector(x, F32); }

template <class Vector, class Combine>
TARN_INLINE auto fold_lanes(Vector x, Combine combine) {
  x = combine(x, Vector(_mm256_permute4x64_epi64(__m256i(x), 0b01'00'11'10)));
  x = combine(x, Vector(_mm256_shuffle_epi32(__m256i(x), 0b01'00'11'10)));
  return combine(x, Vector(_mm256_shuffle_epi32(__m256i(x), 0b10'11'00'01)))[0];
}

template <class Vector>
TARN_INLINE auto max_of_lanes(Vector x) {
  return fold_lanes(x, [](Vector a, Vector b) { return a > b ? a : b; });
}

TARN_INLINE std::int32_t sum_of_lanes(I32 x) {
  return fold_lanes(x, [](I32 a, I32 b) { return a + b; });
}

TARN_INLINE __m128i load_128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
TARN_INLINE I32 load_i8(const std::byte* from) { return I32(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }
TARN_INLINE U32 load_u16(const std::byte* from) { return U32(_mm256_cvtepu16_epi32(load_128(from))); }

// Given plain arithmetic, GCC would do what follows on the scalar, and then need two instructions to broadcast it.
TARN_INLINE I32 load_splat(const std::int32_t* from) {
  return I32(_mm256_broadcast_ss(reinterpret_cast<const float*>(from)));
}

TARN_INLINE void store_i8(void* to, I32 x) {
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(words, words));
}

TARN_INLINE float from_half(std::uint16_t half) { return _cvtsh_ss(half); }
TARN_INLINE std::uint16_t to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
TARN_INLINE F32 load_f16(const std::byte* from) { return _mm256_cvtph_ps(load_128(from)); }

TARN_INLINE F32 halves_to_float(U32 x) {
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1)));
}

TARN_INLINE void store_f16(std::byte* to, F32 x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

TARN_INLINE U32 look_up(const std::uint8_t (&table)[16], U32 indices) {
  return U32(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), __m256i(indices)));
}

TARN_INLINE U32 repeat_byte(U32 x, int index) {
  const U32 first_bytes = {0, 4, 8, 12, 0, 4, 8, 12};
  return U32(_mm256_shuffle_epi8(__m256i(x), __m256i((first_bytes + index) * 0x01010101U)));
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256], const std::byte* indices) {
  return U32(gather_eight(table, indices));
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256][4], const std::byte* indices, U32 columns) {
  return U32(gather_eight(table, indices, __m256i(columns)));
}

}  // namespace
}  // namespace tarn::cpu
