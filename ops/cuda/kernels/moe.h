#pragma once

#include "ops/cuda/kernels/rowwise.h"

// MoE routing. It stays on the GPU, so that a CUDA graph can capture it.
namespace tarn::cuda {
namespace {

// The warp finds the expert whose score plus bias is highest, returns it with its score, and strikes that out. The
// lowest index wins a tie. Even with NaNs among the scores, the index is in range. No lane reads another's scores.
TARN_INLINE ExpertChoice take_best_expert(float* scores, const float* bias, int experts) {
  const auto biased = [&](int i) { return bias == nullptr ? scores[i] : scores[i] + bias[i]; };
  float best = -INFINITY;
  for (int i = thread_index(); i < experts; i += kWarp) best = fmaxf(best, biased(i));
  best = warp_reduce<kWarp>(best, [](float a, float b) { return fmaxf(a, b); });
  int expert = experts - 1;
  for (int i = thread_index(); i < experts; i += kWarp) expert = biased(i) == best && i < expert ? i : expert;
  expert = warp_reduce<kWarp>(expert, [](int a, int b) { return min(a, b); });
  const bool is_own = expert % kWarp == thread_index();
  const float score = warp_sum(is_own ? scores[expert] : 0);
  if (is_own) scores[expert] = -INFINITY;
  return {expert, score};
}

// These two write a row's choices, and return what their weights must be divided by.
TARN_INLINE float softmax_routing(const TopKRoutingJob& job, float* logits, int experts, ExpertChoice* choices) {
  float max_logit = 0;
  float total = 0;
  for (int slot = 0; slot < job.top_k; ++slot) {
    const auto [expert, logit] = take_best_expert(logits, nullptr, experts);
    max_logit = slot == 0 ? logit : max_logit;
    total += expf(logit - max_logit);
    if (thread_index() == 0) choices[slot] = {expert, expf(logit - max_logit)};
  }
  float unused = 0;
  for (int i = thread_index(); !job.renormalize && i < experts; i += kWarp) unused += expf(logits[i] - max_logit);
  return total + warp_sum(unused);
}

TARN_INLINE float sigmoid_routing(const TopKRoutingJob& job, float* logits, int experts, ExpertChoice* choices) {
  for (int i = thread_index(); i < experts; i += kWarp) logits[i] = 1 / (expf(-logits[i]) + 1);
  float total = kSigmoidTotalEpsilon;
  for (int slot = 0; slot < job.top_k; ++slot) {
    const ExpertChoice choice = take_best_expert(logits, job.selection_bias, experts);
    total += choice.weight;
    if (thread_index() == 0) choices[slot] = choice;
  }
  return job.renormalize ? total : 1;
}

// A warp takes a row.
__global__ void top_k_routing(TopKRoutingJob job) {
  const int experts = static_cast<int>(job.logits.cols);
  float* logits = job.logits.row(blockIdx.x);
  ExpertChoice* choices = job.choices + blockIdx.x * Index{job.top_k};
  const float total = job.scoring == RouterScoring::kSoftmaxScores ? softmax_routing(job, logits, experts, choices)
                                                                   : sigmoid_routing(job, logits, experts, choices);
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
