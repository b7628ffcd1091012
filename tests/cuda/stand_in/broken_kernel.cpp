// A kernel that gives wrong results, for the tests of tarn's self-test. Each way through a kernel has its own name.

#include <spdlog/fmt/fmt.h>

#include <cstdio>

#include "ops/cuda/kernels.h"
#include "tests/cuda/stand_in/runtime.h"

namespace stand_in {
namespace {

void damage_if_named(const cudaLaunchConfig_t& config, const std::string& name, tarn::Tensor out) {
  if (settings().list_kernels) std::fprintf(stderr, "kernel %s\n", name.c_str());
  if (name != settings().broken) return;
  enqueue(config.stream, [out] {
    for (float& value : std::span(out.row(out.rows - 1), out.cols)) value *= settings().damage;
  });
}

}  // namespace

// The size of the shared memory tells the kernels of one type apart, whichever tokens the back end gives to each.
void break_if_asked(const cudaLaunchConfig_t& config, const tarn::cuda::MatmulJob& job) {
  const std::string name = fmt::format("{}/{}/{}", job.routing.choices == nullptr ? "matmul" : "experts",
                                       tarn::layout_of(job.weights.type).name, config.dynamicSmemBytes);
  damage_if_named(config, name, job.out);
}

void break_if_asked(const cudaLaunchConfig_t& config, const tarn::cuda::AttentionJob& job) {
  const tarn::cuda::KvCacheView& cache = job.cache;
  const std::string name = fmt::format("attention/{}/{}/{}/{}/{}", tarn::layout_of(cache.key_type).name,
                                       tarn::layout_of(cache.value_type).name, cache.head_dim,
                                       cache.is_sliding ? "sliding" : "full", job.splits > 1 ? "split" : "whole");
  damage_if_named(config, name, job.out);
}

}  // namespace stand_in
