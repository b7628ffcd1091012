#pragma once

#include "ops/cpu/kernels/sums.h"

// Operations on one row of any length.
namespace tarn::cpu {
namespace {

inline void rms_norm(const float* x, const float* weight, float epsilon, Index count, float* out) {
  const float factor = 1 / __builtin_sqrtf(sum_of_squares(x, count) / static_cast<float>(count) + epsilon);
  for (Index i = 0; i < count; i += kLanes) {
    store_first(out + i, count - i, load_first(x + i, count - i) * factor * load_first(weight + i, count - i));
  }
}

// NeoX-style: dimension i is paired with i + count / 2.
inline void rope(const float* x, const float* cos_sin, Index count, float* out) {
  const Index half = count / 2;
  for (Index i = 0; i < half; i += kLanes) {
    const Index left = half - i;
    const F32 real = load_first(x + i, left);
    const F32 imaginary = load_first(x + half + i, left);
    const F32 cos = load_first(cos_sin + i, left);
    const F32 sin = load_first(cos_sin + half + i, left);
    store_first(out + i, left, real * cos - imaginary * sin);
    store_first(out + half + i, left, imaginary * cos + real * sin);
  }
}

inline void smooth_head(const float* shift, const float* factors, Index count, float* x) {
  for (Index i = 0; i < count; i += kLanes) {
    const F32 offset = shift == nullptr ? F32{} : load_first(shift + i, count - i);
    store_first(x + i, count - i, (load_first(x + i, count - i) - offset) * load_first(factors + i, count - i));
  }
}

TARN_INLINE F32 gated_activation(const Activation& a, F32 unbounded, F32 x) {
  const F32 g = smaller(splat(a.limit), unbounded);
  const F32 slope = fma(g * a.cubic, g, splat(a.linear));
  const F32 bounded = larger(splat(-a.limit), smaller(splat(a.limit), x));
  return fma(g, splat(a.gain), splat(a.bias)) / (exp(-g * slope) + 1.0F) * (bounded + a.offset);
}

inline void act_and_mul(Activation activation, const float* gates, const float* x, Index count, float* out) {
  for (Index i = 0; i < count; i += kLanes)
    store_first(out + i, count - i,
                gated_activation(activation, load_first(gates + i, count - i), load_first(x + i, count - i)));
}

inline void act_and_mul_broadcast(Activation activation, float gate, Index count, float* x) {
  for (Index i = 0; i < count; i += kLanes)
    store_first(x + i, count - i, gated_activation(activation, splat(gate), load_first(x + i, count - i)));
}

inline void soft_cap(float cap, Index count, float* x) {
  for (Index i = 0; i < count; i += kLanes) {
    const F32 growth = exp(smaller(splat(40), load_first(x + i, count - i) * (2 / cap)));
    store_first(x + i, count - i, (growth - 1.0F) / (growth + 1.0F) * cap);
  }
}

inline void add(const float* x, float factor, Index count, float* sum) {
  for (Index i = 0; i < count; i += kLanes) {
    store_first(sum + i, count - i, fma(load_first(x + i, count - i), splat(factor), load_first(sum + i, count - i)));
  }
}

inline float max(const float* x, Index count) {
  F32 largest = splat(-kInfinity);
  for (Index i = 0; i < count; i += kLanes) largest = larger(load_first(x + i, count - i, -kInfinity), largest);
  return max_of_lanes(largest);
}

inline float exp_sum(const float* x, Index count, float offset, float factor, float floor) {
  return sum_in_parts(count, [&](Index i, F32 part) {
    const F32 value = load_first(x + i, count - i, -kInfinity);
    return value < floor ? part : part + exp((value - offset) * factor);
  });
}

}  // namespace
}  // namespace tarn::cpu
