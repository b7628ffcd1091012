#pragma once

#include "ops/simd/simd_512.h"

// AVX-512 with VNNI.
namespace tarn::cpu {
namespace {

inline constexpr const char* kIsa = "avx512";

TARN_INLINE I32 add_dot(I32 sum, U32 codes, std::int32_t four) {
  return I32(_mm512_dpbusd_epi32(__m512i(sum), __m512i(codes), _mm512_set1_epi32(four)));
}

TARN_INLINE I32 add_byte_products(I32 sum, U32 unsigned_bytes, U32 signed_bytes) {
  return I32(_mm512_dpbusd_epi32(__m512i(sum), __m512i(unsigned_bytes), __m512i(signed_bytes)));
}

}  // namespace
}  // namespace tarn::cpu

#include "ops/simd/dot_vnni.h"
