#pragma once

#include "alloc/cuda/check.h"
#include "ops/cuda/kernels.h"
#include "ops/cuda/kernels/ptx.h"

#define TARN_TARGET cuda
#define TARN_INLINE __device__ __forceinline__
#define TARN_TABLE __device__ constexpr
#if defined(__CUDACC__)
#define TARN_PRAGMA(text) _Pragma(#text)
#else
#define TARN_PRAGMA(text)
#endif
#define TARN_UNROLL TARN_PRAGMA(unroll)
#define TARN_UNROLL_BY(count) TARN_PRAGMA(unroll(count))
#define TARN_NO_UNROLL TARN_UNROLL_BY(1)

// The primitives of the kernels. To ops/quant/formats.h, a thread is a vector of one lane.
namespace tarn::cuda {
namespace {

constexpr int kWarp = 32;

using F32 = float;
using I32 = std::int32_t;
using U32 = std::uint32_t;

struct alignas(16) Quad {
  float at[4];
};

template <class T>
TARN_INLINE T load(const void* from) {
  return *static_cast<const T*>(from);
}

template <class T>
TARN_INLINE void store(void* to, T value) {
  *static_cast<T*>(to) = value;
}

template <class To, class From>
TARN_INLINE To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
TARN_INLINE T& shared() {
  return *reinterpret_cast<T*>(shared_bytes());
}

TARN_INLINE int thread_index() { return static_cast<int>(threadIdx.x); }
TARN_INLINE int thread_count() { return static_cast<int>(blockDim.x); }
TARN_INLINE Index index_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

TARN_INLINE I32 load_i8(const std::byte* from) { return load<std::int8_t>(from); }
TARN_INLINE U32 load_u16(const std::byte* from) { return load<std::uint16_t>(from); }
TARN_INLINE F32 load_f16(const std::byte* from) { return from_half(load<std::uint16_t>(from)); }
TARN_INLINE F32 halves_to_float(U32 x) { return from_half(static_cast<std::uint16_t>(x)); }
TARN_INLINE F32 to_float(I32 x) { return static_cast<float>(x); }
TARN_INLINE F32 small_to_float(U32 x) { return static_cast<float>(x); }

template <int kBits>
using Codes = U32;

template <int kBits>
TARN_INLINE U32 to_codes(U32 bytes) {
  return bytes;
}

// Replaces each byte, which is below 16, by its entry in the table. A permutation reaches only eight.
TARN_INLINE U32 look_up(const std::uint8_t (&table)[16], U32 indices) {
  const auto word = [&](int i) {
    return U32{table[i]} | U32{table[i + 1]} << 8 | U32{table[i + 2]} << 16 | U32{table[i + 3]} << 24;
  };
  const U32 nibbles = __byte_perm(indices | indices >> 4, 0, 0x4420);
  const U32 low = __byte_perm(word(0), word(4), nibbles & 0x7777U);
  const U32 high = __byte_perm(word(8), word(12), nibbles & 0x7777U);
  return __byte_perm(low, high, 0x3210U | (nibbles & 0x8888U) >> 1);
}

TARN_INLINE U32 repeat_byte(U32 x, int index) { return __byte_perm(x, 0, 0x1111U * index); }

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256], const std::byte* indices) {
  return table[load<std::uint8_t>(indices)];
}

TARN_INLINE U32 gather_words(const std::uint32_t (&table)[256][4], const std::byte* indices, U32 columns) {
  return table[load<std::uint8_t>(indices)][columns & 3];
}

// A butterfly all-reduce over each group of kLanes adjacent lanes. The whole warp must call it.
template <int kLanes, class T, class Combine>
TARN_INLINE T warp_reduce(T value, const Combine& combine) {
  TARN_UNROLL
  for (int step = 1; step < kLanes; step *= 2) value = combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, step));
  return value;
}

TARN_INLINE float warp_sum(float x) {
  return warp_reduce<kWarp>(x, [](float a, float b) { return a + b; });
}

// Unlike fminf, the comparisons let a NaN through.
TARN_INLINE float gated_activation(const Activation& a, float unbounded, float x) {
  const float g = unbounded > a.limit ? a.limit : unbounded;
  const float bounded = fabsf(x) > a.limit ? copysignf(a.limit, x) : x;
  return (bounded + a.offset) * (fmaf(g, a.gain, a.bias) / (expf(-g * fmaf(g * a.cubic, g, a.linear)) + 1));
}

// Magnitudes are compared as integers, so a NaN counts as the largest and propagates into the scale.
TARN_INLINE int magnitude_bits(float x) { return bits_as<int>(x) & 0x7FFFFFFF; }

// Zero for a scale so small that its reciprocal could overflow.
TARN_INLINE float reciprocal(float scale) { return fabsf(scale) > 1e-30F ? 1 / scale : 0; }

// Rounded. The bounds also turn NaN into a number.
TARN_INLINE int code_of(float x, float lowest, float highest) {
  return __float2int_rn(fminf(fmaxf(x, lowest), highest));
}

struct Grid {
  Index x;
  Index y = 1;
  Index z = 1;
};

template <class Job>
void run(Queue queue, void (*kernel)(Job), const Job& job, Grid grid, Index threads, size_t shared_size = 0) {
  if (queue.skips_launches) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<U32>(grid.x), static_cast<U32>(grid.y), static_cast<U32>(grid.z));
  config.blockDim = dim3(static_cast<U32>(threads));
  config.dynamicSmemBytes = shared_size;
  config.stream = queue.stream;
  TARN_CHECK(cudaLaunchKernelEx(&config, kernel, job));
}

}  // namespace
}  // namespace tarn::cuda
