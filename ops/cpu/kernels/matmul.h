#pragma once

#include <bit>

#include "ops/cpu/kernels/kernels.h"
#include "ops/quant/codebook_formats.h"

// GEMV and GEMM: a strip of weights times rows of activations. Each output is summed in one lane, group after group
// from the first column, so its bits depend neither on the vector width nor on how many tokens share the pass.
namespace tarn::cpu {
namespace {

inline constexpr Index kPrefetchBytes = 8192;       // covers memory's latency; 4096 measured up to a tenth slower
inline constexpr Index kUnpackedBytes = 20 * 1024;  // of L1, which must also hold a tile of activations
inline constexpr Index kMaxSmallGemmTokens = 16;    // with more, unpacking to memory first is as quick or quicker

// These two overloads are all the arithmetic of a matmul. They add group number `index` of kVectors vectors of rows,
// for kTokens rows of `x` from `token` on.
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

// The zero point of a symmetric type is subtracted in the integer sum, where it costs no multiplication.
template <int kBits, int kGroupSize>
TARN_INLINE I32 zero_point_offset(const QuantizedBlock& block, size_t part) {
  constexpr bool kIsWhole = kGroupSize == kQuantBlockSize;
  constexpr int kShift = kBits - std::bit_width<unsigned>(kIsWhole ? kBlockZeroPoint : kHalfBlockZeroPoint);
  const I32 offset = load_splat(kIsWhole ? &block.offset : &block.half_offsets[part]);
  return kShift >= 0 ? offset << larger(kShift, 0) : offset >> larger(-kShift, 0);
}

template <int kBits, int kGroupSize, Symmetry kSymmetry, int kTokens, int kVectors>
TARN_INLINE void accumulate(const QuantGroup<kBits, kGroupSize, kSymmetry>* groups, Index index, const Operand& x,
                            Index token, F32 (&sums)[kTokens][kVectors]) {
  constexpr size_t kParts = kQuantBlockSize / kGroupSize;
  const size_t part = index % kParts;
  const Index stride = x.cols / kQuantBlockSize;
  const QuantizedBlock* blocks = x.blocks + token * stride + index / kParts;
  I32 starts[kTokens] = {};
  TARN_UNROLL
  for (int t = 0; t < kTokens && kSymmetry == Symmetry::kSymmetric; ++t)
    starts[t] = zero_point_offset<kBits, kGroupSize>(blocks[t * stride], part);
  I32 dots[kTokens][kVectors];
  dot(groups, blocks->q + part * kGroupSize, stride * Index{sizeof(QuantizedBlock)}, starts, dots);
  TARN_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const QuantizedBlock& block = blocks[t * stride];
    const F32 scale = splat(block.scale);
    const F32 sum = kParts == 1 ? splat(block.sum)
                                : to_float(block.half_offsets[part] + I32{}) * (scale * (-1.0F / kHalfBlockZeroPoint));
    TARN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (kSymmetry == Symmetry::kAsymmetric) sums[t][v] = fma(groups[v].min, sum, sums[t][v]);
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

// For data far ahead, L2 is the better place: a prefetch into L1 occupies one of the few fill buffers, which the
// current loads need too.
enum class Level { kL2 = 2, kL1 = 3 };

template <Index kBytes, Level kLevel = Level::kL1>
TARN_INLINE void prefetch(const std::byte* from) {
  for (Index line = 0; line < kBytes; line += kCacheLine) __builtin_prefetch(from + line, 0, static_cast<int>(kLevel));
}

// For long, unrolled blocks. Inlined, their prefetches would come in one burst, each from an instruction whose stride
// is too long for the CPU's own prefetcher to follow, and that costs a sixth of the bandwidth.
template <Index kBytes>
[[gnu::noinline]] void prefetch_out_of_line(const std::byte* from) {
  prefetch<kBytes>(from);
  asm volatile("");  // or the call is dropped as having no effect
}

// GEMV is bound by memory bandwidth. The strip is read once from start to end, and unpacked in registers.
template <Index kRows, class Format>
[[gnu::flatten]] void gemv(const Strip<Format> strip, Index first_row, const Operand x, float* out) {
  constexpr Index kGroupBytes = Format::kBytes * kLanes / Format::kGroups;  // the bytes that one unpack() consumes
  constexpr Index kBlocksAhead = ceil_div(kPrefetchBytes, kStripRows * Format::kBytes);
  constexpr Index kVectors = kRows / kLanes;
  constexpr bool kIsLong = Format::kGroups > 1 && Format::kUnrolledGroups == Format::kGroups;
  F32 sums[kVectors][1][1] = {};
  for (Index b = 0; b < strip.blocks; ++b) {
    const std::byte* ahead = strip.block(first_row, b + kBlocksAhead).data;
    for (Index v = 0; v < kVectors; ++v) {
      const Block block = strip.block(first_row + v * kLanes, b);
      for_each_group<Format>([&](int g) {
        kIsLong ? prefetch_out_of_line<kGroupBytes>(ahead) : prefetch<kGroupBytes>(ahead);
        ahead += kGroupBytes;
        const auto group = Format::unpack(block, g);
        accumulate(&group, b * Format::kGroups + g, x, 0, sums[v]);
        if (Format::kValues == kQuantBlockSize)
          asm volatile("" : "+m"(sums[v])::"memory");  // or the prefetches bunch up
      });
    }
  }
  std::memcpy(out, sums, sizeof sums);
}

// Adds kDepth groups of kTileVectors vectors of rows, from number `index` on, to every token's sums.
template <int kDepth, class Group>
TARN_INLINE void add_to_each_token(const Group (&groups)[kDepth][kTileVectors], Index index, const Operand& x,
                                   float* out) {
  if (x.rows <= 0) __builtin_unreachable();  // or the unpacking is compiled behind a branch
  for (Index token = 0; token < x.rows; ++token) {
    F32 sums[1][kTileVectors];
    TARN_UNROLL
    for (int v = 0; v < kTileVectors; ++v) sums[0][v] = load(out + token * kStripRows + v * kLanes);
    TARN_UNROLL
    for (int i = 0; i < kDepth; ++i) accumulate(groups[i], index + i, x, token, sums);
    TARN_UNROLL
    for (int v = 0; v < kTileVectors; ++v) store(out + token * kStripRows + v * kLanes, sums[0][v]);
  }
}

// A GEMM with few tokens is bound by memory bandwidth too, so it computes while it reads, as GEMV does. It is
// weight-stationary: a group stays in registers while all the tokens pass, and the sums stay in the L1 cache.
template <class Format>
[[gnu::flatten, gnu::noinline]] void small_gemm(const Strip<Format> strip, const Operand x, float* out) {
  constexpr Index kTileRows = Index{kTileVectors} * kLanes;
  // A floating-point group is one weight, so several are needed to pay for loading and storing the sums.
  constexpr int kMaxDepth = Format::kValues == 1 ? kRegisters / 4 : 1;
  constexpr Index kGroupBytes = Format::kBytes * kTileRows / Format::kGroups;
  std::memset(out, 0, x.rows * kStripRows * sizeof(float));
  const std::byte* ahead = strip.data + kPrefetchBytes;
  for_each_tile<kMaxDepth>(strip.blocks, [&]<int kDepth>(Index b, std::integral_constant<int, kDepth>) {
    TARN_NO_UNROLL
    for (Index row = 0; row < kStripRows; row += kTileRows) {
      for_each_group<Format>([&](int g) {
        prefetch<kDepth * kGroupBytes>(ahead);
        ahead += kDepth * kGroupBytes;
        typename Format::Group groups[kDepth][kTileVectors];
        TARN_UNROLL
        for (int i = 0; i < kDepth * kTileVectors; ++i) {
          const Index v = i % kTileVectors;
          groups[i / kTileVectors][v] = Format::unpack(strip.block(row + v * kLanes, b + i / kTileVectors), g);
        }
        add_to_each_token(groups, b * Format::kGroups + g, x, out + row);
      });
    }
  });
}

// Prefetches a range a few cache lines at a time. In one burst they would stall the current loads.
struct Prefetcher {
  TARN_INLINE void fetch(Index bytes) {
    for (const std::byte* stop = smaller(at + bytes, end); at < stop; at += kCacheLine) prefetch<1, Level::kL2>(at);
  }

  const std::byte* at;
  const std::byte* end;
};

// The register tile of a GEMM. Its inner loop prefetches once a turn, and then takes kDepth groups: a block of
// quantized activations, or enough floating-point ones to make the prefetching's own instructions negligible.
template <class Group>
struct Tile {
  static constexpr bool kIsFloat = Group::kGroupSize == 1;
  static constexpr int kVectors = kIsFloat ? kFloatTileVectors : kTileVectors;
  static constexpr int kTokens = kIsFloat ? kFloatTileTokens : kTileTokens;
  static constexpr Index kRows = Index{kVectors} * kLanes;
  static constexpr Index kDepth = kIsFloat ? 80 : kQuantBlockSize / Group::kGroupSize;
};

// One turn of that loop. `left` groups remain from number `index` on.
template <class Group, int kTokens, int kVectors>
TARN_INLINE void add_groups(const Group (*groups)[kVectors], Index index, Index left, const Operand& x, Index token,
                            F32 (&sums)[kTokens][kVectors]) {
  if constexpr (Tile<Group>::kIsFloat) {
    TARN_NO_UNROLL
    for (Index g = 0, count = smaller(left, Tile<Group>::kDepth); g < count; ++g)
      accumulate(groups[g], index + g, x, token, sums);
  } else {
    TARN_UNROLL
    for (Index g = 0; g < Tile<Group>::kDepth; ++g) accumulate(groups[g], index + g, x, token, sums);
  }
}

// Adds `count` groups of a tile's rows, already unpacked, for every token. They start at turn number `first_turn`.
template <class Group, int kVectors>
[[gnu::flatten, gnu::noinline]] void gemm_tiles(const Group (*unpacked)[kVectors], Index first_turn, Index count,
                                                const Operand x, Prefetcher ahead, float* out) {
  using Tile = Tile<Group>;
  const Index turns = ceil_div(count, Tile::kDepth);
  const Index pace = ceil_div(ahead.end - ahead.at, turns * ceil_div(x.rows, Tile::kTokens));
  for_each_tile<Tile::kTokens>(x.rows, [&]<int kTokens>(Index token, std::integral_constant<int, kTokens>) {
    F32 sums[kTokens][kVectors];
    const auto place = [&](int i) { return out + (token + i / kVectors) * kStripRows + i % kVectors * kLanes; };
    TARN_UNROLL
    for (int i = 0; i < kTokens * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = first_turn == 0 ? F32{} : load(place(i));
    for (Index turn = 0; turn < turns; ++turn) {
      ahead.fetch(pace);
      add_groups(unpacked + turn * Tile::kDepth, (first_turn + turn) * Tile::kDepth, count - turn * Tile::kDepth, x,
                 token, sums);
    }
    TARN_UNROLL
    for (int i = 0; i < kTokens * kVectors; ++i) store(place(i), sums[i / kVectors][i % kVectors]);
  });
}

// GEMM is bound by compute. As many columns as fit the L1 cache are unpacked once, for all the tokens.
template <class Format>
[[gnu::flatten]] void gemm(const Strip<Format> strip, const Operand& x, float* out) {
  using Group = typename Format::Group;
  using Tile = Tile<Group>;
  constexpr Index kBlocks = kUnpackedBytes / (sizeof(Group) * Format::kGroups * Tile::kVectors);
  static_assert(kBlocks > 0 && kBlocks * Format::kGroups % Tile::kDepth == 0);
  Group unpacked[kBlocks * Format::kGroups][Tile::kVectors];
  for (Index first = 0; first < strip.blocks; first += kBlocks) {
    const Index count = smaller(kBlocks, strip.blocks - first);
    for (Index row = 0; row < kStripRows; row += Tile::kRows) {
      for (Index b = 0; b < count; ++b) {
        for (Index v = 0; v < Tile::kVectors; ++v) {
          const Block block = strip.block(row + v * kLanes, first + b);
          for_each_group<Format>([&](int g) { unpacked[b * Format::kGroups + g][v] = Format::unpack(block, g); });
        }
      }
      // Prefetch an equal share of what comes next in memory: more of this strip, the next strip, or a KV cache block's
      // values.
      const Index row_bytes = count * Format::kBytes;
      const std::byte* next = strip.block(0, first + count).data + row * row_bytes;
      const Prefetcher ahead = {next, next + row_bytes * Tile::kRows};
      gemm_tiles(unpacked, first * Format::kGroups / Tile::kDepth, count * Format::kGroups, x, ahead, out + row);
    }
  }
}

inline void matmul(DType type, const std::byte* weights, const Operand& x, float* sums) {
  with_type(type, [&](auto constant) {
    using Format = Format<decltype(constant)::value>;
    const Strip<Format> strip = {weights, x.cols / Format::kValues};
    if (x.rows == 1) return gemv<kStripRows>(strip, 0, x, sums);
    x.rows <= kMaxSmallGemmTokens ? small_gemm(strip, x, sums) : gemm(strip, x, sums);
  });
}

inline void gemv_panel(DType type, const std::byte* weights, Index first_row, const Operand& x, float* sums) {
  with_type(type, [&](auto constant) {
    using Format = Format<decltype(constant)::value>;
    gemv<kPanelRows>(Strip<Format>{weights, x.cols / Format::kValues}, first_row, x, sums);
  });
}

}  // namespace
}  // namespace tarn::cpu
