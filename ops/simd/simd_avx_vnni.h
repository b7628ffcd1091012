#pragma once

#include "ops/simd/simd_256.h"

// AVX2 with AVX-VNNI, for CPUs that have the dot product of AVX-512 but not its width.
namespace tarn::cpu {
namespace {

inline constexpr const char* kIsa = "avx-vnni";

TARN_INLINE I32 add_dot(I32 sum, U32 codes, std::int32_t four) {
  return I32(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(codes), _mm256_set1_epi32(four)));
}

TARN_INLINE I32 add_byte_products(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
  return I32(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(unsigned_bytes), __m256i(signed_bytes)));
}

}  // namespace
}  // namespace tarn::cpu

#include "ops/simd/dot_vnni.h"
