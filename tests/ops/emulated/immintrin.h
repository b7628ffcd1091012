#pragma once

// Stands in for the compiler's header when the AVX-VNNI and AVX-512 kernels are built for a CPU with AVX2 only. SIMDe
// emulates what it has, and the rest is spelled out here.

#include_next <immintrin.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>

#include <algorithm>

namespace emulated {

template <class T>
struct Lanes {
  template <class Vector>
  [[gnu::always_inline]] Lanes(Vector x) {
    __builtin_memcpy(lane, &x, sizeof x);
  }
  T lane[16];
};

template <class Vector, class To, class From, class Convert>
[[gnu::noinline]] static Vector map(Lanes<From> from, Convert convert) {
  To to[16];
  for (int i = 0; i < 16; ++i) to[i] = convert(from.lane[i]);
  return __builtin_bit_cast(Vector, to);
}

template <class T, class Combine>
[[gnu::noinline]] static T fold(Lanes<T> x, Combine combine) {
  for (int i = 1; i < 16; ++i) x.lane[0] = combine(x.lane[0], x.lane[i]);
  return x.lane[0];
}

// Out of line, or the unrolled kernels take minutes to compile.
[[gnu::noinline]] static __m512i dpbusd(__m512i sum, __m512i a, __m512i b) {
  return __m512i(simde_mm512_dpbusd_epi32(simde__m512i(sum), simde__m512i(a), simde__m512i(b)));
}

[[gnu::noinline]] static __m256i dpbusd(__m256i sum, __m256i a, __m256i b) {
  return __m256i(simde_mm256_dpbusd_epi32(simde__m256i(sum), simde__m256i(a), simde__m256i(b)));
}

// SIMDe's is not fused.
[[gnu::noinline]] static __m512 fmadd(__m512 a, __m512 b, __m512 c) {
  for (int i = 0; i < 16; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

[[gnu::noinline]] static __m512i insert(__m512i whole, __m256i part, int half) {
  for (int i = 0; i < 4; ++i) whole[4 * half + i] = part[i];
  return whole;
}

[[gnu::noinline]] static __m256i extract(__m512i whole, int half) {
  return __m256i{whole[4 * half], whole[4 * half + 1], whole[4 * half + 2], whole[4 * half + 3]};
}

}  // namespace emulated

#undef _mm512_cvtps_ph
#undef _mm512_extracti64x4_epi64
#undef _mm512_inserti64x4
#define _mm256_dpbusd_avx_epi32 emulated::dpbusd
#define _mm512_dpbusd_epi32 emulated::dpbusd
#define _mm512_fmadd_ps emulated::fmadd
#define _mm512_set1_epi32(x) __m512i(simde_mm512_set1_epi32(x))
#define _mm512_broadcast_i32x4(x) __m512i(simde_mm512_broadcast_i32x4(x))
#define _mm512_shuffle_epi8(a, b) __m512i(simde_mm512_shuffle_epi8(simde__m512i(a), simde__m512i(b)))
#define _mm512_castsi256_si512(x) emulated::insert(__m512i{}, x, 0)
#define _mm512_inserti64x4 emulated::insert
#define _mm512_extracti64x4_epi64 emulated::extract
#define _mm512_reduce_max_ps(x) emulated::fold<float>(x, [](float a, float b) { return a > b ? a : b; })
#define _mm512_reduce_max_epi32(x) emulated::fold<int>(x, [](int a, int b) { return a > b ? a : b; })
#define _mm512_reduce_add_epi32(x) emulated::fold<int>(x, [](int a, int b) { return a + b; })
#define _mm512_cvtepi8_epi32(x) emulated::map<__m512i, int, signed char>(x, [](int a) { return a; })
#define _mm512_cvtepu16_epi32(x) emulated::map<__m512i, int, unsigned short>(x, [](int a) { return a; })
#define _mm512_cvtepi32_epi16(x) emulated::map<__m256i, short, int>(x, [](int a) { return a; })
#define _mm512_cvtsepi32_epi8(x) \
  emulated::map<__m128i, signed char, int>(x, [](int a) { return std::clamp(a, -128, 127); })
#define _mm512_cvtph_ps(x) \
  emulated::map<__m512, float, unsigned short>(x, [](unsigned short a) { return _cvtsh_ss(a); })
#define _mm512_cvtps_ph(x, mode) \
  emulated::map<__m256i, unsigned short, float>(x, [](float a) { return _cvtss_sh(a, mode); })
