#pragma once

#include "ops/cuda/kernels/weights.h"

// The small kernels, in which a thread block takes one row or a thread takes a few values.
namespace tarn::cuda {
namespace {

constexpr int kRowThreads = 256;

template <DType kType>
__global__ void embed(EmbedJob job) {
  constexpr int kGroupSize = Format<kType>::Group::kGroupSize;
  float* out = job.out.row(blockIdx.x);
  for (int col = thread_index() * kGroupSize; col < job.table.cols; col += thread_count() * kGroupSize) {
    const auto group = group_of<kType>(job.table, job.rows[blockIdx.x].token, col);
    if constexpr (is_quantized(kType)) {
      TARN_UNROLL
      for (int i = 0; i < kGroupSize; ++i)
        out[col + i] = (group.scale * small_to_float(byte_of(group.codes[i / 4], i % 4)) + group.min) * job.scale;
    } else {
      out[col] = group.value * job.scale;
    }
  }
}

__global__ void gather(GatherJob job) {
  const float* from = job.x.row(job.rows[blockIdx.x].output);
  for (int col = thread_index(); col < job.x.cols; col += thread_count()) job.out.row(blockIdx.x)[col] = from[col];
}

TARN_INLINE float norm_factor(float squares, Index count, float epsilon) {
  return 1 / sqrtf(squares / static_cast<float>(count) + epsilon);
}

using WarpSums = float[kRowThreads / kWarp];

__global__ void rms_norm(NormJob job) {
  const float* __restrict__ x = job.x.row(blockIdx.x);
  const float* __restrict__ weight = job.norm.weight;
  float* __restrict__ out = job.out.row(blockIdx.x);
  float squares = 0;
  TARN_UNROLL_BY(8)
  for (int col = thread_index(); col < job.x.cols; col += kRowThreads) squares = fmaf(x[col], x[col], squares);
  squares = warp_sum(squares);
  if (thread_index() % kWarp == 0) shared<WarpSums>()[thread_index() / kWarp] = squares;
  __syncthreads();
  squares = 0;
  for (const float part : shared<WarpSums>()) squares += part;
  const float factor = norm_factor(squares, job.x.cols, job.norm.epsilon);
  TARN_UNROLL_BY(8)
  for (int col = thread_index(); col < job.x.cols; col += kRowThreads)
    out[col] = x[col] * factor * weight[col] + (job.adds ? out[col] : 0);
}

TARN_INLINE float elementwise_result(const ElementwiseJob& job, Index row, Index col) {
  using Kind = ElementwiseJob::Kind;
  if (job.kind == Kind::kClear) return 0;
  if (job.kind == Kind::kLoraMask) return static_cast<float>(job.rows[row].adapters >> col & 1);
  const float x = job.x.row(row)[col];
  if (job.kind == Kind::kScale) return x * job.number;
  if (job.kind == Kind::kSoftCap) return tanhf(x / job.number) * job.number;
  return gated_activation(job.activation, job.gates.row(row)[job.gates.cols == 1 ? 0 : col], x);
}

// A thread takes one value.
__global__ void elementwise(ElementwiseJob job) {
  const Index row = index_in_grid() / job.x.cols;
  const Index col = index_in_grid() % job.x.cols;
  if (row < job.x.rows) job.x.row(row)[col] = elementwise_result(job, row, col);
}

// A thread takes one quantization block.
__global__ void quantize(QuantizeJob job) {
  const Index blocks_per_row = job.x.cols / QuantizedBlock::kValues;
  const Index index = index_in_grid();
  if (index >= job.x.rows * blocks_per_row) return;
  const float* x = job.x.row(index / blocks_per_row) + index % blocks_per_row * QuantizedBlock::kValues;
  Quad quads[8];
  int largest = 0;
  TARN_UNROLL
  for (int i = 0; i < 8; ++i) {
    quads[i] = load<Quad>(x + 4 * i);
    TARN_UNROLL
    for (const float value : quads[i].at) largest = max(largest, magnitude_bits(value));
  }
  QuantizedBlock block = {};
  block.scale = bits_as<float>(largest) / 127;
  const float factor = reciprocal(block.scale);
  int sums[2] = {};
  TARN_UNROLL
  for (int i = 0; i < QuantizedBlock::kValues; ++i) {
    const int code = code_of(quads[i / 4].at[i % 4] * factor, -127, 127);
    block.q[i / 4] |= (static_cast<U32>(code) & 0xFFU) << (i % 4 * 8);
    sums[i / 16] += code;
  }
  block.sum = block.scale * to_float(sums[0] + sums[1]);
  block.half_sums[0] = block.scale * to_float(sums[0]);
  block.half_sums[1] = block.scale * to_float(sums[1]);
  job.out[index] = block;
}

// The angle is reduced in double precision, since a float is too coarse at far positions.
__global__ void rope_table(const __grid_constant__ RopeTableJob job) {
  constexpr double kTurnsPerRadian = 0.15915494309189535;
  const Index pairs = job.out.cols / 2;
  if (thread_index() >= pairs) return;
  const double turns = job.rows[blockIdx.x].position * job.frequencies[thread_index()] * kTurnsPerRadian;
  float* cos = job.out.row(blockIdx.x) + thread_index();
  sincospif(static_cast<float>(2 * (turns - rint(turns))), cos + pairs, cos);
  cos[0] *= job.attention_factor;
  cos[pairs] *= job.attention_factor;
}

__global__ void scale_queries(ScaleQueriesJob job) {
  const Index intervals = job.rows[blockIdx.x].position / job.scale.interval;
  const float factor = job.scale.factor * (1 + job.scale.temperature_scale * log1pf(static_cast<float>(intervals)));
  for (int col = thread_index(); col < job.queries.cols; col += thread_count())
    job.queries.row(blockIdx.x)[col] *= factor;
}

}  // namespace
}  // namespace tarn::cuda
