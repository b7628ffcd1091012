#pragma once

#include "ops/cuda/kernels/primitives.h"

// Gated DeltaNet; see DeltaShape. The grids depend only on the number of rows, so a CUDA graph can capture them.
namespace tarn::cuda {
namespace {

// The causal convolution and SiLU for one channel of this thread block's row. The last row of a run also saves its
// inputs for the next step.
TARN_INLINE float causal_conv(const DeltaRuleJob& job, const Row& row, Index channel) {
  const Index channels = job.shape.channels();
  const int earlier = static_cast<int>(job.shape.conv_kernel_size) - 1;
  const Index conv_state = job.state_offset + channel;
  float sum = 0;
  for (int tap = 0; tap <= earlier; ++tap) {
    const int back = earlier - tap;
    float x = 0;
    if (back <= row.index_in_run) {
      x = job.inputs.row(Index{blockIdx.x} - back)[channel];
    } else if (back <= row.position) {
      x = row.state[conv_state + (tap + row.index_in_run) * channels];
    }
    sum = fmaf(x, job.conv_weights[tap * channels + channel], sum);
    if (tap > 0 && row.index_in_run + 1 == row.run_rows) row.next_state[conv_state + (tap - 1) * channels] = x;
  }
  return sum / (expf(-sum) + 1);
}

// A warp takes one head of queries, keys or values. Beta becomes sigmoid(beta), and alpha becomes the decay.
__global__ void prepare_delta_heads(DeltaRuleJob job) {
  const DeltaShape& s = job.shape;
  const Row row = job.rows[blockIdx.x];
  if (row.next_state == nullptr) return;
  const Index value_head = blockIdx.y - 2 * s.num_key_heads;
  const Index first = value_head < 0 ? blockIdx.y * s.key_head_dim : 2 * s.key_cols() + value_head * s.value_head_dim;
  const Index end = first + (value_head < 0 ? s.key_head_dim : s.value_head_dim);
  float* prepared = job.prepared.row(blockIdx.x);
  float squares = 0;
  for (Index i = first + thread_index(); i < end; i += kWarp) {
    prepared[i] = causal_conv(job, row, i);
    squares = fmaf(prepared[i], prepared[i], squares);
  }
  if (value_head < 0) {
    const float length = blockIdx.y < s.num_key_heads ? 1 / sqrtf(static_cast<float>(s.key_head_dim)) : 1;
    const float factor = length / sqrtf(warp_sum(squares) + kL2NormEpsilon);
    for (Index i = first + thread_index(); i < end; i += kWarp) prepared[i] *= factor;
  } else if (thread_index() == 0) {
    const Index beta = s.channels() + value_head;
    const float alpha = job.inputs.row(blockIdx.x)[beta + s.num_value_heads] + job.dt_bias[value_head];
    prepared[beta] = 1 / (expf(-job.inputs.row(blockIdx.x)[beta]) + 1);
    prepared[beta + s.num_value_heads] = expf(job.decay_rates[value_head] * (alpha > 30 ? alpha : log1pf(expf(alpha))));
  }
}

// The warp of a run's first row takes one tile of the state through the whole run. Each lane keeps a column in shared
// memory.
__global__ void gated_delta_rule(DeltaRuleJob job) {
  static_assert(kStateTileCols == kWarp);
  const DeltaShape& s = job.shape;
  const Row row = job.rows[blockIdx.x];
  const Index col = blockIdx.y * kStateTileCols + thread_index();
  if (row.next_state == nullptr) job.out.row(blockIdx.x)[col] = 0;
  if (row.next_state == nullptr || row.index_in_run > 0) return;
  const int size = static_cast<int>(s.key_head_dim);
  const Index head = col / s.value_head_dim;
  const Index query_col = s.key_head_of(head) * size;
  const Index at = job.state_offset + s.tile_offset(blockIdx.y) + thread_index();
  float* __restrict__ column = &shared<float>() + thread_index();
  TARN_UNROLL_BY(16)
  for (int i = 0; i < size; ++i) column[i * kWarp] = row.position == 0 ? 0 : row.state[at + i * kWarp];
  for (Index token = blockIdx.x; token < Index{blockIdx.x} + row.run_rows; ++token) {
    const float* prepared = job.prepared.row(token);
    const float* __restrict__ query = prepared + query_col;
    const float* __restrict__ key = query + s.key_cols();
    const float decay = prepared[s.channels() + s.num_value_heads + head];
    float predicted = 0;
    TARN_UNROLL_BY(16)
    for (int i = 0; i < size; ++i) predicted = fmaf(key[i], column[i * kWarp], predicted);
    const float delta = (prepared[2 * s.key_cols() + col] - predicted * decay) * prepared[s.channels() + head];
    float out = 0;
    TARN_UNROLL_BY(16)
    for (int i = 0; i < size; ++i) {
      column[i * kWarp] = fmaf(key[i], delta, column[i * kWarp] * decay);
      out = fmaf(query[i], column[i * kWarp], out);
    }
    job.out.row(token)[col] = out;
  }
  TARN_UNROLL_BY(16)
  for (int i = 0; i < size; ++i) row.next_state[at + i * kWarp] = column[i * kWarp];
}

}  // namespace
}  // namespace tarn::cuda
