#pragma once

#include "ops/simd/simd_512.h"

// AVX-512 without VNNI, as on Skylake servers. simd_avx2.h says what each primitive means.
namespace tarn::cpu {
namespace {

inline constexpr const char* kIsa = "avx512bw";

using I16 = std::int16_t __attribute__((vector_size(64)));

TARN_INLINE I32 broadcast_four(const std::int8_t* from) { return I32(_mm512_broadcastd_epi32(_mm_loadu_si32(from))); }

TARN_INLINE I16 multiply_pairs(U32 codes, I32 x) { return I16(_mm512_maddubs_epi16(__m512i(codes), __m512i(x))); }

TARN_INLINE I32 widen_pairs(I16 pairs, std::int16_t factor) {
  return I32(_mm512_madd_epi16(__m512i(pairs), _mm512_set1_epi16(factor)));
}

TARN_INLINE I32 add_byte_products(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
  return sum + widen_pairs(multiply_pairs(unsigned_bytes, I32(signed_bytes)), 1);
}

}  // namespace
}  // namespace tarn::cpu

#include "ops/simd/dot_maddubs.h"
