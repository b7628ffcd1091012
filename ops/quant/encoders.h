#pragma once

#include "core/dtype.h"
#include "ops/quant/quantized_block.h"
#include "ops/simd/simd.h"

// Round-to-nearest quantization in blocks of 32, for activations, and weights that are quantized while loading.
namespace tarn::cpu {
namespace {

inline constexpr int kBlockVectors = kQuantBlockSize / kLanes;

// Magnitudes are compared as integers, so a NaN counts as the largest and propagates into the scale.
TARN_INLINE float largest_magnitude(const float* x, Index count = kQuantBlockSize) {
  I32 largest = {};
  for (Index i = 0; i < count; i += kLanes) largest = larger(largest, load<I32>(x + i) & 0x7FFFFFFF);
  return bits_as<float>(max_of_lanes(largest));
}

// Zero for a scale so small that its reciprocal could overflow.
TARN_INLINE float reciprocal(float scale) { return __builtin_fabsf(scale) > 1e-30F ? 1 / scale : 0; }

// x * factor, rounded. The bounds also turn NaN into a number.
TARN_INLINE I32 codes_of(const float* x, float factor, float lowest, float highest) {
  return round_to_int(smaller(larger(load(x) * factor, splat(lowest)), splat(highest)));
}

inline void quantize_activations(const float* x, Index count, QuantizedBlock* out) {
  for (; count > 0; count -= kQuantBlockSize, x += kQuantBlockSize, ++out) {
    const float scale = largest_magnitude(x) / 127;
    const float factor = reciprocal(scale);
    I32 sums[2] = {};
    TARN_UNROLL
    for (Index i = 0; i < kQuantBlockSize; i += kLanes) {
      const I32 codes = codes_of(x + i, factor, -127, 127);
      store_i8(out->q + i, codes);
      sums[i / 16] += codes;
    }
    const std::int32_t low = sum_of_lanes(sums[0]);
    const std::int32_t high = sum_of_lanes(sums[1]);
    out->scale = scale;
    out->sum = scale * static_cast<float>(low + high);
    out->offset = -kBlockZeroPoint * (low + high);
    out->half_offsets[0] = -kHalfBlockZeroPoint * low;
    out->half_offsets[1] = -kHalfBlockZeroPoint * high;
  }
}

// Writes a block's scale as f16. Returns the reciprocal of that rounded scale, since it is what a reader will use.
TARN_INLINE float store_scale(float scale, std::byte* block) {
  const std::uint16_t half = to_half(scale);
  store(block, half);
  return reciprocal(from_half(half));
}

// Converts 32 values to a block as a file stores it. The floating-point types, which the KV cache stores in this way,
// also have decode(), which gives the vector that starts at value `i`.
template <DType kType>
struct Codec;

template <>
struct Codec<DType::kF32> {
  TARN_INLINE static void encode(const float* x, std::byte* block) {
    std::memcpy(block, x, kQuantBlockSize * sizeof(float));
  }
  TARN_INLINE static F32 decode(const std::byte* block, Index i) { return load(block + 4 * i); }
};

template <>
struct Codec<DType::kF16> {
  TARN_INLINE static void encode(const float* x, std::byte* block) {
    const F32 limit = splat(65504);  // saturate, since a masked infinity would give 0 * inf = NaN
    for (Index i = 0; i < kQuantBlockSize; i += kLanes)
      store_f16(block + 2 * i, smaller(limit, larger(-limit, load(x + i))));
  }
  TARN_INLINE static F32 decode(const std::byte* block, Index i) { return load_f16(block + 2 * i); }
};

template <>
struct Codec<DType::kQ8_0> {
  TARN_INLINE static void encode(const float* x, std::byte* block) {
    const float factor = store_scale(largest_magnitude(x) / 127, block);
    for (Index i = 0; i < kQuantBlockSize; i += kLanes) store_i8(block + 2 + i, codes_of(x + i, factor, -127, 127));
  }
};

template <>
struct Codec<DType::kQ4_0> {
  // The codes run from -8 to 7, so the scale takes the sign that puts the largest magnitude on -8.
  TARN_INLINE static void encode(const float* x, std::byte* block) {
    F32 highest = load(x);
    for (Index i = kLanes; i < kQuantBlockSize; i += kLanes) highest = larger(highest, load(x + i));
    const float magnitude = largest_magnitude(x);
    const float factor = store_scale(magnitude / (max_of_lanes(highest) == magnitude ? -8.0F : 8.0F), block);
    for (Index i = 0; i < kQuantBlockSize / 2; i += kLanes) {
      // Both codes are stored plus 8. For the high one, that is its top bit flipped.
      const I32 high = codes_of(x + 16 + i, factor, -8, 7) * 16 ^ -128;
      store_i8(block + 2 + i, high + codes_of(x + i, factor, -8, 7) + 8);
    }
  }
};

// Calls visit(codec, the bytes of its block).
template <class Visitor>
TARN_INLINE void with_codec(DType type, const Visitor& visit) {
  with_type(type, [&](auto constant) {
    constexpr DType kType = decltype(constant)::value;
    if constexpr (kType == DType::kF32 || kType == DType::kF16 || kType == DType::kQ8_0 || kType == DType::kQ4_0) {
      visit(Codec<kType>{}, std::integral_constant<Index, bytes_of(kType, kQuantBlockSize)>::value);
    }
  });
}

inline void encode(DType type, const float* x, Index count, std::byte* out) {
  with_codec(type, [&](auto codec, Index block_bytes) {
    for (Index b = 0; b < count / kQuantBlockSize; ++b) codec.encode(x + b * kQuantBlockSize, out + b * block_bytes);
  });
}

}  // namespace
}  // namespace tarn::cpu
