#pragma once

#include <cstdint>

#include "ops/kv_layout.h"

// What the kernels pass to each other, and the sizes that the host must know too.
namespace tarn::cuda {

// Activations quantized to int8, for a matmul with quantized weights: x = scale * q, with q within ±127.
struct alignas(16) QuantizedBlock {
  static constexpr int kValues = 32;

  std::uint32_t q[kValues / 4];
  float scale;
  float sum;           // of the values, to be multiplied by the weights' minimum
  float half_sums[2];  // for weights that have a minimum for every 16
};

// Four dimensions of one query's online softmax over some of its keys.
struct alignas(8) OnlineSoftmax {
  float sum[4];     // of the weighted values
  float max_score;  // the maximum score, to which all weights are relative
  float total;      // of the weights
};

// Flash-decoding: a sequence's KV cache blocks are assigned round-robin to this many splits, which are summed apart
// and merged in order.
inline constexpr int kSplits = 32;

// With more tokens than this, unpacking a tile for the tensor cores should pay off.
inline constexpr Index kMaxGemvTokens = 16;

// With more rows than this the GPU is busy enough, and one thread block runs the splits one after another.
inline constexpr Index kMaxSplitRows = 32;

// Of the graphs' memory, for a step's rows and block tables.
inline constexpr Index kGraphInputBytes = kMiB;

}  // namespace tarn::cuda
