#pragma once

#include "ops/cuda/kernels/rowwise.h"

// MoE routing. It stays on the GPU, so that a CUDA graph can capture it.
namespace tarn::cuda {
namespace {

// A warp takes a row. The highest logit comes first, and the lowest index wins a tie. Even with NaNs among the logits,
// every index is in range.
__global__ void top_k_routing(TopKRoutingJob job) {
  const int experts = static_cast<int>(job.logits.cols);
  float* logits = job.logits.row(blockIdx.x);
  ExpertChoice* choices = job.choices + blockIdx.x * Index{job.top_k};
  float max_logit = 0;
  float total = 0;
  for (int slot = 0; slot < job.top_k; ++slot) {
    float best = -INFINITY;
    for (int i = thread_index(); i < experts; i += kWarp) best = fmaxf(best, logits[i]);
    best = warp_reduce<kWarp>(best, [](float a, float b) { return fmaxf(a, b); });
    int expert = experts - 1;
    for (int i = thread_index(); i < experts; i += kWarp) expert = logits[i] == best && i < expert ? i : expert;
    expert = warp_reduce<kWarp>(expert, [](int a, int b) { return min(a, b); });
    max_logit = slot == 0 ? best : max_logit;
    total += expf(best - max_logit);
    if (expert % kWarp == thread_index()) logits[expert] = -INFINITY;  // no other lane reads it
    if (thread_index() == 0) choices[slot] = {expert, expf(best - max_logit)};
  }
  float unused = 0;
  for (int i = thread_index(); !job.renormalize && i < experts; i += kWarp) unused += expf(logits[i] - max_logit);
  total += warp_sum(unused);
  for (int slot = 0; thread_index() == 0 && slot < job.top_k; ++slot) {
    choices[slot].weight /= total;
    if (job.scales != nullptr) choices[slot].weight *= job.scales[choices[slot].expert];
  }
}

__global__ void moe_sum(MoeSumJob job) {
  const Index first = blockIdx.x * Index{job.top_k};
  for (int col = thread_index(); col < job.sum.cols; col += thread_count()) {
    float& sum = job.sum.row(blockIdx.x)[col];
    for (Index i = first; i < first + job.top_k; ++i) sum = fmaf(job.outputs.row(i)[col], job.choices[i].weight, sum);
  }
}

}  // namespace
}  // namespace tarn::cuda
