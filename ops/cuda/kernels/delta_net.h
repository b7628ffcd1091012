#pragma once

#include "ops/cuda/kernels/primitives.h"

// The gated delta net; see DeltaShape. Its grids go by rows and know nothing of the runs, so graphs can hold it.
namespace tarn::cuda {
namespace {

// The convolution for one channel of this block's row. The last row of a run also keeps its inputs for the next step.
TARN_INLINE float convolved(const DeltaJob& job, const Row& row, Index channel) {
  const Index channels = job.shape.channels();
  const int earlier = static_cast<int>(job.shape.conv_kernel_size) - 1;
  const Index history = job.state_at + channel;
  float sum = 0;
  for (int tap = 0; tap <= earlier; ++tap) {
    const int back = earlier - tap;
    float x = 0;
    if (back <= row.index_in_run) {
      x = job.inputs.row(Index{blockIdx.x} - back)[channel];
    } else if (back <= row.position) {
      x = row.state[history + (tap + row.index_in_run) * channels];
    }
    sum = fmaf(x, job.tap_weights[tap * channels + channel], sum);
    if (tap > 0 && row.index_in_run + 1 == row.run_rows) row.next_state[history + (tap - 1) * channels] = x;
  }
  return sum / (expf(-sum) + 1);
}

// A warp takes one head of queries, keys or values. Decays take the place of the steps.
__global__ void prepare_delta_heads(DeltaJob job) {
  const DeltaShape& s = job.shape;
  const Row row = job.rows[blockIdx.x];
  if (row.next_state == nullptr) return;
  const Index value_head = blockIdx.y - 2 * s.key_heads;
  const Index first = value_head < 0 ? blockIdx.y * s.key_size : 2 * s.key_cols() + value_head * s.value_size;
  const Index end = first + (value_head < 0 ? s.key_size : s.value_size);
  float* ready = job.ready.row(blockIdx.x);
  float squares = 0;
  for (Index i = first + thread_index(); i < end; i += kWarp) {
    ready[i] = convolved(job, row, i);
    squares = fmaf(ready[i], ready[i], squares);
  }
  if (value_head < 0) {
    const float length = blockIdx.y < s.key_heads ? 1 / sqrtf(static_cast<float>(s.key_size)) : 1;
    const float factor = length / sqrtf(warp_sum(squares) + kLengthEpsilon);
    for (Index i = first + thread_index(); i < end; i += kWarp) ready[i] *= factor;
  } else if (thread_index() == 0) {
    const Index strength = s.channels() + value_head;
    const float step = job.inputs.row(blockIdx.x)[strength + s.value_heads] + job.step_biases[value_head];
    ready[strength] = 1 / (expf(-job.inputs.row(blockIdx.x)[strength]) + 1);
    ready[strength + s.value_heads] = expf(job.decay_rates[value_head] * (step > 30 ? step : log1pf(expf(step))));
  }
}

// The warp of a run's first row takes one slab through the whole run. A lane has a column to itself, in shared memory.
__global__ void run_slabs(DeltaJob job) {
  static_assert(kSlabCols == kWarp);
  const DeltaShape& s = job.shape;
  const Row row = job.rows[blockIdx.x];
  const Index col = blockIdx.y * kSlabCols + thread_index();
  if (row.next_state == nullptr) job.out.row(blockIdx.x)[col] = 0;
  if (row.next_state == nullptr || row.index_in_run > 0) return;
  const int size = static_cast<int>(s.key_size);
  const Index head = col / s.value_size;
  const Index at = job.state_at + s.slab_at(blockIdx.y) + thread_index();
  float* __restrict__ column = &shared<float>() + thread_index();
  TARN_UNROLL_BY(16)
  for (int i = 0; i < size; ++i) column[i * kWarp] = row.position == 0 ? 0 : row.state[at + i * kWarp];
  for (Index token = blockIdx.x; token < Index{blockIdx.x} + row.run_rows; ++token) {
    const float* ready = job.ready.row(token);
    const float* __restrict__ query = ready + head % s.key_heads * size;
    const float* __restrict__ key = query + s.key_cols();
    const float decay = ready[s.channels() + s.value_heads + head];
    float recalled = 0;
    TARN_UNROLL_BY(16)
    for (int i = 0; i < size; ++i) recalled = fmaf(key[i], column[i * kWarp], recalled);
    const float change = (ready[2 * s.key_cols() + col] - recalled * decay) * ready[s.channels() + head];
    float out = 0;
    TARN_UNROLL_BY(16)
    for (int i = 0; i < size; ++i) {
      column[i * kWarp] = fmaf(key[i], change, column[i * kWarp] * decay);
      out = fmaf(query[i], column[i * kWarp], out);
    }
    job.out.row(token)[col] = out;
  }
  TARN_UNROLL_BY(16)
  for (int i = 0; i < size; ++i) row.next_state[at + i * kWarp] = column[i * kWarp];
}

}  // namespace
}  // namespace tarn::cuda
