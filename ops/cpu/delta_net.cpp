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
                        net.conv_weights.data(),
                        net.shape.channels()};
  for (Index tap = job.first_tap; tap < job.conv_kernel_size; ++tap) {
    const Index in_run = row - run.first_row - earlier + tap;
    job.inputs[tap] = in_run >= 0 ? inputs.row(run.first_row + in_run)
                                  : run.state + net.state_offset + (earlier + in_run) * job.channels;
  }
  return job;
}

// For one key head and an equal share of the value heads. `prepared` is laid out like `inputs`, with sigmoid(beta) in
// place of beta and the decay in place of alpha.
void prepare_head(const Kernels& kernels, const ConvolutionJob& job, const DeltaRule& net, Index key_head,
                  float* prepared) {
  const DeltaShape& s = net.shape;
  kernels.causal_conv(job, key_head * s.key_head_dim, s.key_head_dim, 1 / std::sqrt(static_cast<float>(s.key_head_dim)),
                      prepared);
  kernels.causal_conv(job, s.key_cols() + key_head * s.key_head_dim, s.key_head_dim, 1, prepared);
  const float* token_input = job.inputs[job.conv_kernel_size - 1];
  for (Index head = key_head; head < s.num_value_heads; head += s.num_key_heads) {
    kernels.causal_conv(job, 2 * s.key_cols() + head * s.value_head_dim, s.value_head_dim, 0, prepared);
    const Index beta = s.channels() + head;
    const Index alpha = beta + s.num_value_heads;
    prepared[beta] = static_cast<float>(1 / (1 + portable::exp(-token_input[beta])));
    const double exponent = net.decay_rates.data()[head] * softplus(token_input[alpha] + net.dt_bias.data()[head]);
    prepared[alpha] = exponent < -40 ? 0 : static_cast<float>(portable::exp(exponent));  // subnormals are slow
  }
}

void save_conv_state(const ConvolutionJob& job, float* conv_state) {
  for (Index tap = 1; tap < job.conv_kernel_size; ++tap, conv_state += job.channels)
    tap < job.first_tap ? std::fill_n(conv_state, job.channels, 0.0F)
                        : std::copy_n(job.inputs[tap], job.channels, conv_state);
}

DeltaRuleJob tile_job(const Batch::Run& run, Index tile, Tensor prepared, const DeltaRule& net, Tensor out) {
  const DeltaShape& s = net.shape;
  const Index head = tile * kStateTileCols / s.value_head_dim;
  const float* first = prepared.row(run.first_row);
  const float* query = first + s.key_head_of(head) * s.key_head_dim;
  const Index at = net.state_offset + s.tile_offset(tile);
  return {.tokens = run.rows,
          .key_head_dim = s.key_head_dim,
          .query = query,
          .key = query + s.key_cols(),
          .value = first + 2 * s.key_cols() + tile * kStateTileCols,
          .beta = first + s.channels() + head,
          .decay = first + s.channels() + s.num_value_heads + head,
          .stride = prepared.stride,
          .tile = (run.first_position == 0 ? run.next_state : run.state) + at,
          .next_tile = run.next_state + at,
          .out = out.row(run.first_row) + tile * kStateTileCols,
          .out_stride = out.stride};
}

}  // namespace

void gated_delta_rule(const Context& context, Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out) {
  const DeltaShape& s = net.shape;
  const Floats prepared(context.memory, inputs.rows, inputs.cols);
  context.parallel_for(inputs.rows * s.num_key_heads, [&](Index index, int /*thread*/) {
    const Index row = index / s.num_key_heads;
    const ConvolutionJob job = convolution_at(row, inputs, net, batch);
    prepare_head(context.kernels, job, net, index % s.num_key_heads, prepared.row(row));
    const Batch::Run& run = batch.run_of(row);
    if (index == (run.first_row + run.rows - 1) * s.num_key_heads)
      save_conv_state(job, run.next_state + net.state_offset);
  });
  context.parallel_for(std::ssize(batch.runs) * s.state_tiles(), [&](Index index, int /*thread*/) {
    const Batch::Run& run = batch.runs[index / s.state_tiles()];
    const DeltaRuleJob job = tile_job(run, index % s.state_tiles(), prepared, net, out);
    if (run.first_position == 0) std::fill_n(job.next_tile, s.key_head_dim * kStateTileCols, 0.0F);
    context.kernels.gated_delta_rule(job);
  });
}

}  // namespace tarn::cpu
