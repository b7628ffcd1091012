#pragma once

#include <type_traits>

#include "ops/cuda/kernels/weights.h"

// Matmuls: a GEMV kernel for few tokens, and a GEMM kernel on the tensor cores for many.
//
// Both give the same bits, since both use the same split-K order. The columns are cut into at most kParts parts,
// depending only on their number. Within a part the groups are added from left to right, each with an exact integer dot
// product, and then the parts are added in order.
namespace tarn::cuda {
namespace {

constexpr int kParts = 16;
constexpr int kPanel = cpu::kPanelRows;
constexpr int kTile = cpu::kStripRows;  // rows, and tokens
constexpr int kMatmulThreads = 256;

// A whole number of any type's blocks.
constexpr int part_cols(int cols) { return static_cast<int>(round_up(ceil_div(cols, kParts), 256)); }
constexpr int part_count(int cols) { return static_cast<int>(ceil_div(cols, part_cols(cols))); }

// Integer sums start from the bits of this float. Converting them is then a subtraction, which is quicker.
constexpr float kOffset = 0x1.8p23F;
constexpr int kOffsetBits = 0x4B400000;

// For a group of weights, its scale and minimum. For the activations that it is multiplied by, their scale and sum.
struct alignas(8) Factors {
  float scale;
  float other;
};

TARN_INLINE float add_group(float sum, int offset_dot, Factors weights, Factors x) {
  return fmaf(weights.other, x.other, fmaf(bits_as<float>(offset_dot) - kOffset, weights.scale * x.scale, sum));
}

template <int kGroupSize>
TARN_INLINE Factors factors_of(const QuantizedBlock& x_block, int first) {
  return {x_block.scale, kGroupSize == QuantizedBlock::kValues ? x_block.sum : x_block.half_sums[first / 16]};
}

// Tokens past the end repeat the last one, and apply_epilogue() drops them.
TARN_INLINE Index bounded_token(const MatmulJob& job, int token) {
  return min(token, static_cast<int>(job.x.rows) - 1);
}

TARN_INLINE const QuantizedBlock& block_at(const MatmulJob& job, int token, int col) {
  constexpr int kValues = QuantizedBlock::kValues;
  return job.x_blocks[bounded_token(job, token) * (job.weights.cols / kValues) + col / kValues];
}

TARN_INLINE const std::byte* const* expert_addresses(const ExpertRouting& routing) {
  return routing.addresses + 2 * routing.choices[blockIdx.x].expert;
}

TARN_INLINE void apply_epilogue(const MatmulJob& job, int token, int row, float sum) {
  if (token >= job.x.rows || row >= job.weights.rows) return;
  if (job.row_mask.data != nullptr && *job.row_mask.row(token) == 0) return;
  const void* bias =
      job.routing.choices == nullptr ? static_cast<const void*>(job.bias) : expert_addresses(job.routing)[1];
  if (bias != nullptr) sum += static_cast<const float*>(bias)[row];
  float& out = job.out.row(token)[row];
  if (job.epilogue == Epilogue::kAdd) sum += out;
  if (job.epilogue == Epilogue::kGate) sum = gated_activation(job.activation, out, sum);
  out = sum;
}

// sum + the g-th group of the block at `col` · the token's activations
template <class Group>
TARN_INLINE float add_dot_product(float sum, const Group& group, const MatmulJob& job, int token, int col, int g) {
  if constexpr (Group::kGroupSize == 1) {
    return fmaf(group.value, job.x.row(bounded_token(job, token))[col], sum);
  } else {
    const QuantizedBlock x_block = (&block_at(job, token, col))[g * Group::kGroupSize / QuantizedBlock::kValues];
    const int first = g * Group::kGroupSize % QuantizedBlock::kValues;
    int dot = kOffsetBits;
    TARN_UNROLL
    for (int i = 0; i < Group::kGroupSize / 4; ++i) dot = dot4(group.codes[i], x_block.q[first / 4 + i], dot);
    return add_group(sum, dot, {group.scale, group.min}, factors_of<Group::kGroupSize>(x_block, first));
  }
}

template <int kTokens>
using PartSums = float[kParts][kTokens][kPanel];

// An MoE matmul is a separate GEMV for each row of its output. This narrows `job` to the one of this thread block.
TARN_INLINE void select_expert(MatmulJob& job) {
  const Index input = blockIdx.x / job.routing.outputs_per_input;
  job.weights.data = expert_addresses(job.routing)[0];
  job.x = {job.x.row(input), 1, job.x.cols, job.x.stride};
  if (job.x_blocks != nullptr) job.x_blocks += input * (job.weights.cols / QuantizedBlock::kValues);
  job.out.data = job.out.row(blockIdx.x);
}

// Bound by memory bandwidth. A thread block takes one panel, and a thread takes one part of one row.
template <DType kType, int kTokens>
__global__ void __launch_bounds__(kMatmulThreads, kTokens == 1 ? 2 : 1) gemv(MatmulJob job) {
  using Format = Format<kType>;
  const int lane = thread_index() % kPanel;
  const int part = thread_index() / kPanel;
  const int row = static_cast<int>(blockIdx.y) * kPanel + lane;
  const bool is_routed = kTokens == 1 && job.routing.choices != nullptr;
  if (is_routed) select_expert(job);
  const int first_token = is_routed ? 0 : static_cast<int>(blockIdx.x) * kTokens;
  const int width = part_cols(job.weights.cols);
  const int end = min((part + 1) * width, job.weights.cols);

  float sums[kTokens] = {};
  TARN_UNROLL_BY(Format::kValues == 1 ? 16 : Format::kValues == 32 ? 4 / kTokens : 1)  // for loads in flight
  for (int col = part * width; col < end; col += Format::kValues) {
    const Block block = block_of<kType>(job.weights, row, col);
    for_each_group<Format>([&](int g) {
      const auto group = Format::unpack(block, g);
      TARN_UNROLL
      for (int t = 0; t < kTokens; ++t) sums[t] = add_dot_product(sums[t], group, job, first_token + t, col, g);
    });
  }

  auto& parts = shared<PartSums<kTokens>>();
  TARN_UNROLL
  for (int t = 0; t < kTokens; ++t) parts[part][t][lane] = sums[t];
  __syncthreads();
  for (int t = part; t < kTokens; t += thread_count() / kPanel) {
    float total = 0;
    for (int p = 0; p * width < job.weights.cols; ++p) total += parts[p][t][lane];
    apply_epilogue(job, first_token + t, row, total);
  }
}

constexpr int kTileSums = kTile * kTile / kMatmulThreads;  // of each thread

TARN_INLINE int first_tile_token() { return static_cast<int>(blockIdx.x) * kTile; }
TARN_INLINE int first_tile_row() { return static_cast<int>(blockIdx.y) * kTile; }

// Some columns of a tile's weights and activations, for the tensor cores. A warp takes 16 rows by 32 tokens.
template <DType kType>
struct alignas(16) QuantizedSlice {
  static constexpr int kCols = 128;
  static constexpr int kGroupSize = Format<kType>::Group::kGroupSize;
  static constexpr int kWords =
      kCols / 4 + 4;  // the spare ones put the eight rows that a warp reads in different banks

  U32 codes[kTile][kWords];
  U32 values[kTile][kWords];
  Factors code_factors[kCols / kGroupSize][kTile];
  Factors value_factors[kCols / kGroupSize][kTile];

  // Where a thread's i-th sum lies in the tile.
  TARN_INLINE static int row_of(int i) {
    return thread_index() / kWarp % 4 * 16 + i / 8 * 8 + thread_index() % kWarp / 4;
  }
  TARN_INLINE static int token_of(int i) { return warp_token() + i / 2 % 4 * 8 + thread_index() % 4 * 2 + i % 2; }
  TARN_INLINE static int warp_token() { return thread_index() / kWarp / 4 * 32; }

  // A thread fetches 32 columns of one row and of one token.
  TARN_INLINE void fetch(const MatmulJob& job, int first_col) {
    const int line = thread_index() % kTile;
    const int at = thread_index() / kTile * QuantizedBlock::kValues;
    if (first_col + at >= job.weights.cols) return;
    const QuantizedBlock x_block = block_at(job, first_tile_token() + line, first_col + at);
    TARN_UNROLL
    for (int first = 0; first < QuantizedBlock::kValues; first += kGroupSize) {
      const auto group = group_of<kType>(job.weights, first_tile_row() + line, first_col + at + first);
      TARN_UNROLL
      for (int i = 0; i < kGroupSize / 4; ++i) {
        codes[line][(at + first) / 4 + i] = group.codes[i];
        values[line][(at + first) / 4 + i] = x_block.q[first / 4 + i];
      }
      code_factors[(at + first) / kGroupSize][line] = {group.scale, group.min};
      value_factors[(at + first) / kGroupSize][line] = factors_of<kGroupSize>(x_block, first);
    }
  }

  TARN_INLINE void multiply(const MatmulJob& job, int cols, float (&sums)[kTileSums]) const {
    if (first_tile_token() + warp_token() >= job.x.rows) return;
    const int lane = thread_index() % kWarp;
    for (int g = 0; g < cols / kGroupSize; ++g) {
      TARN_UNROLL
      for (int i = 0; i < kTileSums; i += 2) {
        int dots[2] = {kOffsetBits, kOffsetBits};
        TARN_UNROLL
        for (int half = 0; half < kGroupSize / 16; ++half) {
          const int word = g * (kGroupSize / 4) + half * 4 + lane % 4;
          dot_8x8x16(codes[row_of(i)][word], values[warp_token() + i / 2 % 4 * 8 + lane / 4][word], dots);
        }
        TARN_UNROLL
        for (int j = 0; j < 2; ++j)
          sums[i + j] = add_group(sums[i + j], dots[j], code_factors[g][row_of(i)], value_factors[g][token_of(i + j)]);
      }
    }
  }
};

// The same for floating-point weights, whose activations stay floats. A thread takes 4 rows by 4 tokens.
template <DType kType>
struct alignas(16) FloatSlice {
  static constexpr int kCols = 32;

  float weights[kCols][kTile];
  float values[kCols][kTile + 4];  // the spare ones spread a token's columns over the banks

  TARN_INLINE static int row_of(int i) { return thread_index() % 16 * 4 + i % 4; }
  TARN_INLINE static int token_of(int i) { return thread_index() / 16 * 4 + i / 4; }

  TARN_INLINE void fetch(const MatmulJob& job, int first_col) {
    const int cols = job.weights.cols - first_col;
    for (int i = thread_index(); i < kCols * kTile; i += kMatmulThreads) {
      if (const int col = i / kTile; col < cols)
        weights[col][i % kTile] = group_of<kType>(job.weights, first_tile_row() + i % kTile, first_col + col).value;
      if (const int col = i % kCols; col < cols)
        values[col][i / kCols] = job.x.row(bounded_token(job, first_tile_token() + i / kCols))[first_col + col];
    }
  }

  TARN_INLINE void multiply(const MatmulJob& /*job*/, int cols, float (&sums)[kTileSums]) const {
    for (int col = 0; col < cols; ++col) {
      const Quad rows = load<Quad>(&weights[col][row_of(0)]);
      const Quad tokens = load<Quad>(&values[col][token_of(0)]);
      TARN_UNROLL
      for (int i = 0; i < kTileSums; ++i) sums[i] = fmaf(rows.at[i % 4], tokens.at[i / 4], sums[i]);
    }
  }
};

template <DType kType>
using Slice = std::conditional_t<is_quantized(kType), QuantizedSlice<kType>, FloatSlice<kType>>;

// Bound by compute. A thread block takes a square tile, and unpacks each of its weights once.
template <DType kType>
__global__ void __launch_bounds__(kMatmulThreads) gemm(MatmulJob job) {
  using Slice = Slice<kType>;
  auto& slice = shared<Slice>();
  const int width = part_cols(job.weights.cols);
  float totals[kTileSums] = {};
  for (int part = 0; part < job.weights.cols; part += width) {
    float sums[kTileSums] = {};
    for (int col = part; col < min(part + width, job.weights.cols); col += Slice::kCols) {
      slice.fetch(job, col);
      __syncthreads();
      slice.multiply(job, min(Slice::kCols, job.weights.cols - col), sums);
      __syncthreads();
    }
    TARN_UNROLL
    for (int i = 0; i < kTileSums; ++i) totals[i] += sums[i];
  }
  TARN_UNROLL
  for (int i = 0; i < kTileSums; ++i)
    apply_epilogue(job, first_tile_token() + Slice::token_of(i), first_tile_row() + Slice::row_of(i), totals[i]);
}

}  // namespace
}  // namespace tarn::cuda
