#pragma once

// The SIMD primitives of one instruction set, and the portable functions that are built on them.
//
// The kernels are compiled once for each instruction set, with that set's flags. So everything here and in them is in
// an unnamed namespace, and calls no outside inline function that might not be inlined: the linker could keep the
// AVX-512 copy of it for every CPU. tests/check_symbols.py checks the objects for that.

#define TARN_TARGET cpu
#define TARN_TABLE inline constexpr
#define TARN_INLINE [[gnu::always_inline]] inline
#define TARN_UNROLL _Pragma("GCC unroll 32")
#define TARN_NO_UNROLL _Pragma("GCC unroll 1")

#if defined(TARN_ISA_AVX512)
#include "ops/simd/simd_avx512.h"
#elif defined(TARN_ISA_AVX512BW)
#include "ops/simd/simd_avx512bw.h"
#elif defined(TARN_ISA_AVX_VNNI)
#include "ops/simd/simd_avx_vnni.h"
#elif defined(TARN_ISA_AVX2)
#include "ops/simd/simd_avx2.h"
#elif defined(TARN_ISA_NEON)
#include "ops/simd/simd_neon.h"
#else
#include "ops/simd/simd_scalar.h"
#endif

#include <cstring>
#include <type_traits>

#include "core/basics.h"

namespace tarn::cpu {
namespace {

inline constexpr float kInfinity = __builtin_inff();

template <class To, class From>
TARN_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
TARN_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
TARN_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

TARN_INLINE F32 splat(float x) { return x - F32{}; }  // unlike adding zero, this keeps the sign of a zero
TARN_INLINE F32 small_to_float(U32 x) { return to_float(bits_as<I32>(x)); }

template <class T = F32>
TARN_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TARN_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// For the ends of rows: lanes from `count` on are not read, or not written.
TARN_INLINE F32 load_first(const float* from, Index count, float padding = 0) {
  if (count >= kLanes) return load(from);
  float lanes[kLanes];
  for (Index i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : padding;
  return load(lanes);
}

TARN_INLINE void store_first(float* to, Index count, F32 x) {
  if (count >= kLanes) return store(to, x);
  if (count > 0) std::memcpy(to, &x, count * sizeof(float));
}

// Adding this leaves a small number, rounded to the nearest integer, in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

TARN_INLINE I32 round_to_int(F32 x) {
  return bits_as<I32>(bits_as<U32>(x + kRounder) - bits_as<std::uint32_t>(kRounder));
}

// The relative error is at most 2e-7, and exp(0) is exact. Below -80 it gives 0, which keeps slow subnormal numbers out
// of later arithmetic; above 88 it saturates.
TARN_INLINE F32 exp(F32 x) {
  const F32 bounded = smaller(splat(88), x);
  const F32 shifted = fma(bounded, splat(1.44269504F), splat(kRounder));
  const F32 doublings = shifted - kRounder;
  const F32 rest = fma(doublings, splat(1.90465432e-9F), fma(doublings, splat(-0.693147182F), bounded));
  F32 series = splat(1.0F / 720);
  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  TARN_UNROLL
  for (const float coefficient : kTaylor) series = fma(series, rest, splat(coefficient));
  const auto power = bits_as<F32>((bits_as<U32>(shifted) + 127) << 23);
  return x < -80.0F ? F32{} : series * power;
}

// For x <= 0, where a relative error of 1e-4 will do. exp(0) is exact. Below -50 it gives 0, which leaves room to scale
// the result without reaching subnormal numbers.
TARN_INLINE F32 fast_exp(F32 x) {
  constexpr float kBiasedRounder = kRounder + 127;  // leaves a float's biased exponent in the low bits
  const F32 shifted = fma(x, splat(1.44269504F), splat(kBiasedRounder));
  const F32 rest = fma(x, splat(1.44269504F), kBiasedRounder - shifted);
  const F32 cubic =
      fma(fma(fma(splat(0.05500893F), rest, splat(0.24221097F)), rest, splat(0.69328293F)), rest, splat(1));
  return x < -50.0F ? F32{} : cubic * bits_as<F32>(bits_as<U32>(shifted) << 23);
}

// Covers `count` items with tiles: calls visit(first, size), where the size is a constant of at most kSize.
template <int kSize, class Visitor>
TARN_INLINE void for_each_tile(Index count, const Visitor& visit, Index first = 0) {
  for (; first + kSize <= count; first += kSize) visit(first, std::integral_constant<int, kSize>{});
  if constexpr (kSize > 1) for_each_tile<(kSize > 4 ? 4 : kSize > 2 ? 2 : 1)>(count, visit, first);
}

}  // namespace
}  // namespace tarn::cpu
