#pragma once

#include "ops/simd/simd_256.h"

// AVX2.
namespace tarn::cpu {
namespace {

inline constexpr const char* kIsa = "avx2";

using I16 = std::int16_t __attribute__((vector_size(32)));

TARN_INLINE I32 broadcast_four(const std::int8_t* from) {
  return I32(_mm256_broadcast_ss(reinterpret_cast<const float*>(from)));
}

// In each 16 bits, two unsigned bytes · two signed bytes, saturated.
TARN_INLINE I16 multiply_pairs(U32 codes, I32 x) { return I16(_mm256_maddubs_epi16(__m256i(codes), __m256i(x))); }

// In each lane, the sum of its two halves, times the factor.
TARN_INLINE I32 widen_pairs(I16 pairs, std::int16_t factor) {
  return I32(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(factor)));
}

TARN_INLINE I32 add_byte_products(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
  return sum + widen_pairs(multiply_pairs(unsigned_bytes, I32(signed_bytes)), 1);
}

}  // namespace
}  // namespace tarn::cpu

#include "ops/simd/dot_maddubs.h"
