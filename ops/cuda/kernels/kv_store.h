#pragma once

#include "ops/cuda/kernels/rowwise.h"

// The KV cache's layout on a GPU, and the kernel that fills it.
//
// A head's keys, or its values, are quads of four values, and then a scale for every eight quads if they are quantized.
// Keys are ordered by quad and values by token, so that the loads of both of attention's matmuls are coalesced.
namespace tarn::cuda {
namespace {

constexpr int kKeys = kBlockTokens;  // in a block
constexpr int kQuadsPerScale = 8;

struct Slot {
  int quad;
  int scale;
};

TARN_INLINE Slot key_slot(int token, int quad) { return {quad * kKeys + token, quad / kQuadsPerScale * kKeys + token}; }

TARN_INLINE Slot value_slot(int token, int quad, int quads) {
  return {token * quads + quad, (token * quads + quad) / kQuadsPerScale};
}

TARN_INLINE std::byte* const* blocks_of(const KvCacheView& cache, const Row& row) {
  return cache.is_sliding ? row.sliding_blocks : row.blocks;
}

TARN_INLINE std::byte* keys_of(const KvCacheView& cache, std::byte* block, int kv_head) {
  return block + cache.layer_offset + kv_head * cache.head_bytes;
}

// encode() is called by whole warps, in which each eight lanes hold one quantization block.
template <DType kType>
struct Codec;

template <>
struct Codec<DType::kF32> {
  using Bits = Quad;
  TARN_INLINE static Bits encode(Quad x, std::uint16_t& /*scale*/) { return x; }
  TARN_INLINE static float decode(const Bits& bits, int i) { return bits.at[i]; }
};

template <>
struct Codec<DType::kF16> {
  using Bits = std::uint64_t;
  TARN_INLINE static Bits encode(Quad x, std::uint16_t& /*scale*/) {
    constexpr float kLimit = 65504;  // saturate, since a masked infinity would give 0 * inf = NaN
    Bits bits = 0;
    TARN_UNROLL
    for (int i = 0; i < 4; ++i)
      bits |= Bits{to_half(fabsf(x.at[i]) > kLimit ? copysignf(kLimit, x.at[i]) : x.at[i])} << 16 * i;
    return bits;
  }
  TARN_INLINE static float decode(Bits bits, int i) { return from_half(static_cast<std::uint16_t>(bits >> 16 * i)); }
};

template <class Word>
struct IntegerCodec {
  using Bits = Word;
  static constexpr int kBits = 2 * sizeof(Word);
  static constexpr int kHighest = (1 << (kBits - 1)) - 1;

  TARN_INLINE static Bits encode(Quad x, std::uint16_t& scale) {
    // With its sign in the lowest bit.
    U32 largest = 0;
    TARN_UNROLL
    for (const float value : x.at) largest = max(largest, bits_as<U32>(value) << 1 | bits_as<U32>(value) >> 31);
    largest = warp_reduce<kQuadsPerScale>(largest, [](U32 a, U32 b) { return max(a, b); });
    // With four bits every level counts, so the scale takes the sign that puts that value on the lowest code.
    const auto extreme = bits_as<float>(largest >> 1 | largest << 31);
    scale = to_half(kBits == 4 ? extreme / -8 : fabsf(extreme) / kHighest);
    const float factor = reciprocal(from_half(scale));
    U32 bits = 0;
    TARN_UNROLL
    for (int i = 0; i < 4; ++i)
      bits |= static_cast<U32>(code_of(x.at[i] * factor, -kHighest - 1, kHighest) + kHighest + 1) << kBits * i;
    return static_cast<Bits>(bits);
  }

  // The code goes into the low bits of a large float, which is quicker than converting it.
  TARN_INLINE static float decode(Bits bits, int i) {
    return bits_as<float>(0x4B000000U | (bits >> kBits * i & ((1U << kBits) - 1))) - (0x1p23F + kHighest + 1);
  }
};

template <>
struct Codec<DType::kQ8_0> : IntegerCodec<std::uint32_t> {};

template <>
struct Codec<DType::kQ4_0> : IntegerCodec<std::uint16_t> {};

// One head's keys or values in one block.
template <DType kType>
struct Plane {
  using Bits = typename Codec<kType>::Bits;

  TARN_INLINE std::byte* scale_at(Slot slot) const { return data + kKeys * quads * sizeof(Bits) + 2 * slot.scale; }

  TARN_INLINE Quad read(Slot slot) const {
    const auto bits = load<Bits>(data + slot.quad * sizeof(Bits));
    const float scale = is_quantized(kType) ? load_f16(scale_at(slot)) : 1;
    Quad x;
    TARN_UNROLL
    for (int i = 0; i < 4; ++i) x.at[i] = Codec<kType>::decode(bits, i) * scale;
    return x;
  }

  // Lanes past the head's end take part, and write nothing.
  TARN_INLINE void write(Slot slot, int quad, Quad x) const {
    std::uint16_t scale = 0;
    const Bits bits = Codec<kType>::encode(x, scale);
    if (quad >= quads) return;
    store(data + slot.quad * sizeof(Bits), bits);
    if (is_quantized(kType) && quad % kQuadsPerScale == 0) store(scale_at(slot), scale);
  }

  std::byte* data;
  int quads;
};

template <class Visitor>
TARN_INLINE void with_plane(DType type, std::byte* data, int quads, const Visitor& visit) {
  if (type == DType::kQ8_0) return visit(Plane<DType::kQ8_0>{data, quads});
  if (type == DType::kQ4_0) return visit(Plane<DType::kQ4_0>{data, quads});
  if (type == DType::kF16) return visit(Plane<DType::kF16>{data, quads});
  visit(Plane<DType::kF32>{data, quads});
}

// One head of one row, after its norm and RoPE.
struct Head {
  TARN_INLINE Head(const float* values, int count, NormWeights norm, Tensor table)
      : x(values),
        size(count),
        weight(norm.weight),
        cos_sin(table.row(blockIdx.x)),
        half(static_cast<int>(table.cols / 2)) {
    if (weight == nullptr) return;
    float squares = 0;
    for (int i = thread_index(); i < size; i += kWarp) squares = fmaf(x[i], x[i], squares);
    factor = norm_factor(warp_sum(squares), size, norm.epsilon);
  }

  TARN_INLINE float normed(int i) const { return weight == nullptr ? x[i] : x[i] * factor * weight[i]; }

  // NeoX-style RoPE: dimension i is paired with i + half.
  TARN_INLINE float at(int i) const {
    if (i >= size) return 0;
    if (i >= 2 * half) return normed(i);
    return i < half ? normed(i) * cos_sin[i] - normed(i + half) * cos_sin[half + i]
                    : normed(i) * cos_sin[i - half] + normed(i - half) * cos_sin[i];
  }

  const float* x;
  int size;
  const float* weight;
  const float* cos_sin;
  int half;  // of rotary_dim
  float factor = 1;
};

// One head's part of a KeyTransform, which starts at `first`. The whole warp must call it, and each eight lanes hold
// one group of the Hadamard transform.
TARN_INLINE Quad smoothed(Quad x, int quad, int size, const float* shift, const float* factors, int first) {
  static_assert(kHadamardSize == 4 * kQuadsPerScale);
  TARN_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int at = first + 4 * quad + i;
    if (4 * quad + i < size) x.at[i] = (x.at[i] - (shift == nullptr ? 0 : shift[at])) * factors[at];
  }
  const Quad pairs = {x.at[0] + x.at[1], x.at[0] - x.at[1], x.at[2] + x.at[3], x.at[2] - x.at[3]};
  Quad transformed = {pairs.at[0] + pairs.at[2], pairs.at[1] + pairs.at[3], pairs.at[0] - pairs.at[2],
                      pairs.at[1] - pairs.at[3]};
  TARN_UNROLL
  for (float& value : transformed.at) {
    TARN_UNROLL
    for (int step = 1; step < kQuadsPerScale; step *= 2)
      value = __shfl_xor_sync(0xFFFFFFFFU, value, step) + ((quad & step) == 0 ? value : -value);
    value *= kHadamardScale;
  }
  return quad / kQuadsPerScale < size / kHadamardSize ? transformed : x;
}

// A warp takes one head of queries, keys or values.
__global__ void rope_and_cache_kv(RopeAndCacheJob job) {
  const KvCacheView& cache = job.cache;
  const int size = cache.head_dim;
  const Row row = job.rows[blockIdx.x];
  const int index = static_cast<int>(blockIdx.y);
  const bool is_query = index < job.heads;
  const bool is_key = !is_query && index < job.heads + cache.num_kv_heads;
  if (!is_query && row.blocks == nullptr) return;
  const int kv_head = is_query ? index / (job.heads / cache.num_kv_heads) : (index - job.heads) % cache.num_kv_heads;
  const NormWeights norm = is_query ? job.query_norm : is_key ? job.key_norm : job.value_norm;
  const float* factors = is_query ? job.key_transform.query_factors : job.key_transform.key_factors;
  // The values are the last heads of a row, even where those are the keys.
  const Index at = is_query || is_key ? index * size : job.qkv.cols - (cache.num_kv_heads - kv_head) * size;
  const Head head(job.qkv.row(blockIdx.x) + at, size, norm, is_query || is_key ? job.cos_sin : Tensor{});

  for (int first = 0; first < cache.quads; first += kWarp) {
    const int quad = first + thread_index();
    Quad x = {head.at(4 * quad), head.at(4 * quad + 1), head.at(4 * quad + 2), head.at(4 * quad + 3)};
    if ((is_query || is_key) && factors != nullptr)
      x = smoothed(x, quad, size, is_key ? job.key_transform.shift : nullptr, factors, kv_head * size);
    if (is_query) {
      TARN_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (4 * quad + i < size) job.queries.row(blockIdx.x)[index * size + 4 * quad + i] = x.at[i];
      }
      continue;
    }
    std::byte* keys = keys_of(cache, blocks_of(cache, row)[row.position / kKeys], kv_head);
    const int token = row.position % kKeys;
    const Slot slot = is_key ? key_slot(token, quad) : value_slot(token, quad, cache.quads);
    with_plane(is_key ? cache.key_type : cache.value_type, is_key ? keys : keys + cache.key_bytes, cache.quads,
               [&](auto plane) { plane.write(slot, quad, x); });
  }
}

}  // namespace
}  // namespace tarn::cuda
