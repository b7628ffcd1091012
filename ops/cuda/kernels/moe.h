#pragma once

#include "ops/cuda/kernels/rowwise.h"

// Routing for a mixture of experts. It stays on the GPU, so that graphs can hold it.
namespace tarn::cuda {
namespace {

// A warp takes a row. The highest logit is chosen first, and of equals the first.
__global__ void route(RouteJob job) {
  const int experts = static_cast<int>(job.logits.cols);
  float* logits = job.logits.row(blockIdx.x);
  Choice* choices = job.choices + blockIdx.x * Index{job.used};
  float top = 0;
  float total = 0;
  for (int slot = 0; slot < job.used; ++slot) {
    float best = -INFINITY;
    for (int i = thread_index(); i < experts; i += kWarp) best = fmaxf(best, logits[i]);
    best = across<kWarp>(best, [](float a, float b) { return fmaxf(a, b); });
    int expert = experts - 1;
    for (int i = thread_index(); i < experts; i += kWarp) expert = logits[i] == best && i < expert ? i : expert;
    expert = across<kWarp>(expert, [](int a, int b) { return min(a, b); });
    top = slot == 0 ? best : top;
    total += expf(best - top);
    if (expert % kWarp == thread_index()) logits[expert] = -INFINITY;  // no other lane reads it
    if (thread_index() == 0) choices[slot] = {expert, expf(best - top)};
  }
  float unused = 0;
  for (int i = thread_index(); !job.normalizes && i < experts; i += kWarp) unused += expf(logits[i] - top);
  total += warp_sum(unused);
  for (int slot = 0; thread_index() == 0 && slot < job.used; ++slot) {
    choices[slot].weight /= total;
    if (job.scales != nullptr) choices[slot].weight *= job.scales[choices[slot].expert];
  }
}

__global__ void blend(BlendJob job) {
  const Index first = blockIdx.x * Index{job.used};
  for (int col = thread_index(); col < job.sum.cols; col += thread_count()) {
    float& sum = job.sum.row(blockIdx.x)[col];
    for (Index i = first; i < first + job.used; ++i) sum = fmaf(job.outputs.row(i)[col], job.choices[i].weight, sum);
  }
}

}  // namespace
}  // namespace tarn::cuda
