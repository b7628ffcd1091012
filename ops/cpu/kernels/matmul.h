#pragma once

#include "ops/cpu/kernels/kernels.h"
#include "ops/quant/formats.h"

// A strip of weights times rows of activations. Each output is summed in one lane, group after group from the first
// column, so its bits depend neither on the vector width nor on how many tokens share the pass.
namespace tarn::cpu {
namespace {

inline constexpr Index kPrefetchBytes = 8192;       // covers memory's latency; 4096 measured up to a tenth slower
inline constexpr Index kUnpackedBytes = 20 * 1024;  // of L1, which must also hold a tile of activations

// The two functions that define a product. They add group number `index` of kVectors vectors of rows, for kTokens
// rows of `x` from `token` on.
template <int kTokens, int kVectors>
TARN_INLINE void accumulate(const FloatGroup* groups, Index index, const Operand& x, Index token,
                            F32 (&sums)[kTokens][kVectors]) {
  TARN_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const F32 value = splat(x.values[(token + t) * x.stride + index]);
    TARN_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[t][v] = fma(groups[v].value, value, sums[t][v]);
  }
}

// A middle code is taken off among the integers, where it costs no multiplication.
template <int kBits, int kSpan, Zero kZero, int kTokens, int kVectors>
TARN_INLINE void accumulate(const QuantGroup<kBits, kSpan, kZero>* groups, Index index, const Operand& x, Index token,
                            F32 (&sums)[kTokens][kVectors]) {
  constexpr size_t kParts = kQuantSpan / kSpan;
  const size_t part = index % kParts;
  const Index stride = x.cols / kQuantSpan;
  const QuantizedBlock* blocks = x.blocks + token * stride + index / kParts;
  I32 starts[kTokens] = {};
  TARN_UNROLL
  for (int t = 0; t < kTokens && kZero == Zero::kCentred; ++t)
    starts[t] = (blocks[t * stride].negated_sums[kParts == 1 ? 2 : part] + I32{}) << (kBits - 1);
  I32 dots[kTokens][kVectors];
  dot(groups, blocks->q + part * kSpan, stride * Index{sizeof(QuantizedBlock)}, starts, dots);
  TARN_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const QuantizedBlock& block = blocks[t * stride];
    const F32 scale = splat(block.scale);
    const F32 sum = kParts == 1 ? splat(block.sum) : to_float(block.negated_sums[part] + I32{}) * -scale;
    TARN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (kZero == Zero::kStored) sums[t][v] = fma(groups[v].min, sum, sums[t][v]);
      sums[t][v] = fma(to_float(dots[t][v]), groups[v].scale * scale, sums[t][v]);
    }
  }
}

template <class Format>
struct Strip {
  TARN_INLINE Block block(Index row, Index index) const {
    return {data + (index * kStripRows + row / kPanelRows * kPanelRows) * Format::kBytes, row % kPanelRows};
  }

  const std::byte* data;
  Index blocks;  // in a row
};

// Far ahead, L2 is the better place: a request for L1 holds one of the few buffers that the work at hand needs too.
enum class Level { kL2 = 2, kL1 = 3 };

template <Index kBytes, Level kLevel = Level::kL1>
TARN_INLINE void prefetch(const std::byte* from) {
  for (Index line = 0; line < kBytes; line += kCacheLine) __builtin_prefetch(from + line, 0, static_cast<int>(kLevel));
}

// For long blocks. Inlined, their prefetches would come in one burst, each from an instruction whose stride is too
// long for the CPU's own prefetcher to follow, and that costs a sixth of the bandwidth.
template <Index kBytes>
[[gnu::noinline]] void prefetch_apart(const std::byte* from) {
  prefetch<kBytes>(from);
  asm volatile("");  // or the call is dropped as having no effect
}

// One token is bound by memory. The strip is read once from start to end, and unpacked in registers.
template <Index kRows, class Format>
[[gnu::flatten]] void multiply_one(const Strip<Format> strip, Index first_row, const Operand x, float* out) {
  constexpr Index kShare = Format::kBytes * kLanes / Format::kGroups;  // the bytes that one unpack() consumes
  constexpr Index kBlocksAhead = ceil_div(kPrefetchBytes, kStripRows * Format::kBytes);
  constexpr Index kVectors = kRows / kLanes;
  F32 sums[kVectors][1][1] = {};
  for (Index b = 0; b < strip.blocks; ++b) {
    const std::byte* ahead = strip.block(first_row, b + kBlocksAhead).data;
    for (Index v = 0; v < kVectors; ++v) {
      const Block block = strip.block(first_row + v * kLanes, b);
      TARN_UNROLL
      for (int g = 0; g < Format::kGroups; ++g, ahead += kShare) {
        Format::kGroups == 1 ? prefetch<kShare>(ahead) : prefetch_apart<kShare>(ahead);
        const auto group = Format::unpack(block, g);
        accumulate(&group, b * Format::kGroups + g, x, 0, sums[v]);
        if (Format::kValues == kQuantSpan) asm volatile("" : "+m"(sums[v])::"memory");  // or the prefetches bunch up
      }
    }
  }
  std::memcpy(out, sums, sizeof sums);
}

// Bytes that are needed soon, asked for a few lines at a time. In one burst they would stall the work at hand.
struct Lookahead {
  TARN_INLINE void fetch(Index bytes) {
    for (const std::byte* stop = smaller(at + bytes, end); at < stop; at += kCacheLine) prefetch<1, Level::kL2>(at);
  }

  const std::byte* at;
  const std::byte* end;
};

// Adds groups [first, first + count) of kTileVectors vectors of rows, already unpacked, for every token.
template <class Group>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const Group (*unpacked)[kTileVectors], Index first, Index count,
                                                    const Operand x, Lookahead ahead, float* out) {
  constexpr int kMaxTokens = Group::kSpan == 1 ? kFloatTileTokens : kTileTokens;
  const Index pace = ceil_div(ahead.end - ahead.at, count * ceil_div(x.rows, kMaxTokens));
  for_each_tile<kMaxTokens>(x.rows, [&]<int kTokens>(Index token, std::integral_constant<int, kTokens>) {
    F32 sums[kTokens][kTileVectors];
    const auto place = [&](int i) { return out + (token + i / kTileVectors) * kStripRows + i % kTileVectors * kLanes; };
    TARN_UNROLL
    for (int i = 0; i < kTokens * kTileVectors; ++i) {
      sums[i / kTileVectors][i % kTileVectors] = first == 0 ? F32{} : load(place(i));
    }
    for (Index g = 0; g < count; ++g) {
      ahead.fetch(pace);
      accumulate(unpacked[g], first + g, x, token, sums);
    }
    TARN_UNROLL
    for (int i = 0; i < kTokens * kTileVectors; ++i) store(place(i), sums[i / kTileVectors][i % kTileVectors]);
  });
}

// Many tokens are bound by arithmetic. As many columns as fit the L1 cache are unpacked once, for all of them.
template <class Format>
[[gnu::flatten]] void multiply_many(const Strip<Format> strip, const Operand& x, float* out) {
  using Group = typename Format::Group;
  constexpr Index kBlocks = kUnpackedBytes / (sizeof(Group) * Format::kGroups * kTileVectors);
  static_assert(kBlocks > 0);
  Group unpacked[kBlocks * Format::kGroups][kTileVectors];
  for (Index first = 0; first < strip.blocks; first += kBlocks) {
    const Index count = smaller(kBlocks, strip.blocks - first);
    for (Index row = 0; row < kStripRows; row += Index{kTileVectors} * kLanes) {
      for (Index b = 0; b < count; ++b) {
        for (Index v = 0; v < kTileVectors; ++v) {
          const Block block = strip.block(row + v * kLanes, first + b);
          TARN_UNROLL
          for (int g = 0; g < Format::kGroups; ++g) unpacked[b * Format::kGroups + g][v] = Format::unpack(block, g);
        }
      }
      // A like share of the columns that come next: in this strip, in the next, or in the cache's values.
      const Index row_bytes = count * Format::kBytes;
      const std::byte* next = strip.block(0, first + count).data + row * row_bytes;
      const Lookahead ahead = {next, next + row_bytes * kTileVectors * kLanes};
      multiply_tiles(unpacked, first * Format::kGroups, count * Format::kGroups, x, ahead, out + row);
    }
  }
}

inline void multiply(DType type, const std::byte* weights, const Operand& x, float* sums) {
  with_type(type, [&](auto constant) {
    using Format = Format<decltype(constant)::value>;
    const Strip<Format> strip = {weights, x.cols / Format::kValues};
    x.rows == 1 ? multiply_one<kStripRows>(strip, 0, x, sums) : multiply_many(strip, x, sums);
  });
}

inline void multiply_panel(DType type, const std::byte* weights, Index first_row, const Operand& x, float* sums) {
  with_type(type, [&](auto constant) {
    using Format = Format<decltype(constant)::value>;
    multiply_one<kPanelRows>(Strip<Format>{weights, x.cols / Format::kValues}, first_row, x, sums);
  });
}

}  // namespace
}  // namespace tarn::cpu
