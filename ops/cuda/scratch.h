#pragma once

#include <cstdint>

#include "ops/kv_layout.h"

// What the kernels pass to each other.
namespace tarn::cuda {

// Activations as quantized weights take them: x = scale * q, with q within ±127.
struct alignas(16) ActivationSpan {
  static constexpr int kValues = 32;

  std::uint32_t q[kValues / 4];
  float scale;
  float sum;           // of the values, which meets the weights' minimum
  float half_sums[2];  // for weights that have a minimum for every 16
};

// Four columns of one query's attention to some of its keys.
struct alignas(8) Softmax {
  float sum[4];  // of the weighted values
  float top;     // the largest score, to which all weights are relative
  float total;   // of the weights
};

// A sequence's cache blocks are dealt in turn to this many shares, which are summed apart and merged in order.
inline constexpr int kShares = 32;

// With more rows than this the GPU is busy enough, and the shares take turns in one block of threads.
inline constexpr Index kMaxSharingRows = 32;

// Of the graphs' memory, for a step's rows and block tables.
inline constexpr Index kGraphInputBytes = kMiB;

}  // namespace tarn::cuda
