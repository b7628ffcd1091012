#include "ops/cpu/delta_net.h"

#include <algorithm>
#include <cmath>

#include "core/portable_math.h"

namespace tarn::cpu {
namespace {

double softplus(double x) { return x > 30 ? x : portable::log(1 + portable::exp(x)); }

ConvolutionJob convolution_at(Index row, Tensor inputs, const DeltaRule& net, const Batch& batch) {
  const Batch::Run& run = batch.run_of(row);
  const Index earlier = net.shape.conv_kernel_size - 1;
  ConvolutionJob job = {{},
                        std::max<Index>(earlier - batch.positions[row], 0),
                        net.shape.conv_kernel_size,
                        net.tap_weights.data(),
                        net.shape.channels()};
  for (Index tap = job.first_tap; tap < job.conv_kernel_size; ++tap) {
    const Index in_run = row - run.first_row - earlier + tap;
    job.inputs[tap] =
        in_run >= 0 ? inputs.row(run.first_row + in_run) : run.state + net.state_at + (earlier + in_run) * job.channels;
  }
  return job;
}

// For one key head and its value heads. `ready` is laid out like `inputs`, with decays in place of the steps.
void prepare_head(const Kernels& kernels, const ConvolutionJob& job, const DeltaRule& net, Index key_head,
                  float* ready) {
  const DeltaShape& s = net.shape;
  kernels.convolve(job, key_head * s.key_size, s.key_size, 1 / std::sqrt(static_cast<float>(s.key_size)), ready);
  kernels.convolve(job, s.key_cols() + key_head * s.key_size, s.key_size, 1, ready);
  const float* own = job.inputs[job.conv_kernel_size - 1];
  for (Index head = key_head; head < s.value_heads; head += s.key_heads) {
    kernels.convolve(job, 2 * s.key_cols() + head * s.value_size, s.value_size, 0, ready);
    const Index strength = s.channels() + head;
    const Index step = strength + s.value_heads;
    ready[strength] = static_cast<float>(1 / (1 + portable::exp(-own[strength])));
    const double exponent = net.decay_rates.data()[head] * softplus(own[step] + net.step_biases.data()[head]);
    ready[step] = exponent < -40 ? 0 : static_cast<float>(portable::exp(exponent));  // subnormal products are slow
  }
}

void keep_last_inputs(const ConvolutionJob& job, float* history) {
  for (Index tap = 1; tap < job.conv_kernel_size; ++tap, history += job.channels)
    tap < job.first_tap ? std::fill_n(history, job.channels, 0.0F)
                        : std::copy_n(job.inputs[tap], job.channels, history);
}

SlabJob slab_job(const Batch::Run& run, Index slab, Tensor ready, const DeltaRule& net, Tensor out) {
  const DeltaShape& s = net.shape;
  const Index head = slab * kSlabCols / s.value_size;
  const float* first = ready.row(run.first_row);
  const float* query = first + head % s.key_heads * s.key_size;
  const Index at = net.state_at + s.slab_at(slab);
  return {.tokens = run.rows,
          .key_size = s.key_size,
          .query = query,
          .key = query + s.key_cols(),
          .value = first + 2 * s.key_cols() + slab * kSlabCols,
          .strength = first + s.channels() + head,
          .decay = first + s.channels() + s.value_heads + head,
          .stride = ready.stride,
          .slab = (run.first_position == 0 ? run.next_state : run.state) + at,
          .next_slab = run.next_state + at,
          .out = out.row(run.first_row) + slab * kSlabCols,
          .out_stride = out.stride};
}

}  // namespace

void gated_delta_rule(const Context& context, Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out) {
  const DeltaShape& s = net.shape;
  const Floats ready(context.memory, inputs.rows, inputs.cols);
  context.parallel_for(inputs.rows * s.key_heads, [&](Index index, int /*thread*/) {
    const Index row = index / s.key_heads;
    const ConvolutionJob job = convolution_at(row, inputs, net, batch);
    prepare_head(context.kernels, job, net, index % s.key_heads, ready.row(row));
    const Batch::Run& run = batch.run_of(row);
    if (index == (run.first_row + run.rows - 1) * s.key_heads) keep_last_inputs(job, run.next_state + net.state_at);
  });
  context.parallel_for(std::ssize(batch.runs) * s.slabs(), [&](Index index, int /*thread*/) {
    const Batch::Run& run = batch.runs[index / s.slabs()];
    const SlabJob job = slab_job(run, index % s.slabs(), ready, net, out);
    if (run.first_position == 0) std::fill_n(job.next_slab, s.key_size * kSlabCols, 0.0F);
    context.kernels.run_slab(job);
  });
}

}  // namespace tarn::cpu
