#pragma once

#include "ops/cuda/kernels/primitives.h"

// The gated short convolution; see ShortConvShape.
namespace tarn::cuda {
namespace {

// A thread takes one channel of one row. The last row of a run also saves the state for the next step.
__global__ void gated_short_conv(ShortConvJob job) {
  const Index channels = job.shape.channels;
  const Index index = index_in_grid() / channels;
  const Index channel = index_in_grid() % channels;
  if (index >= job.out.rows) return;
  const Row row = job.rows[index];
  const int earlier = static_cast<int>(job.shape.kernel_size) - 1;
  const Index state = job.state_offset + channel;
  float sum = 0;
  for (int tap = 0; tap <= earlier && row.next_state != nullptr; ++tap) {
    const int back = earlier - tap;
    float gated = 0;
    if (back <= row.index_in_run) {
      gated = job.inputs.row(index - back)[channel] * job.inputs.row(index - back)[2 * channels + channel];
    } else if (back <= row.position) {
      gated = row.state[state + (tap + row.index_in_run) * channels];
    }
    sum = fmaf(gated, job.weights[tap * channels + channel], sum);
    if (tap > 0 && row.index_in_run + 1 == row.run_rows) row.next_state[state + (tap - 1) * channels] = gated;
  }
  job.out.row(index)[channel] = sum * job.inputs.row(index)[channels + channel];
}

}  // namespace
}  // namespace tarn::cuda
