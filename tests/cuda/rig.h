#pragma once

#include "alloc/cuda/gpus.h"
#include "ops/cpu/isa.h"
#include "ops/cuda/cuda_backend.h"
#include "tests/ops/support.h"

namespace tarn::test {

// A CUDA back end. Under its default allocator each tensor is a block of its own, so that an overrun shows.
struct GpuRig {
  explicit GpuRig(std::string_view allocator = "cuda-pool", const cuda::GraphOptions& graphs = {})
      : memory(choose_allocator(allocator, cuda::open_gpu(0))),
        ops(cuda::make_backend_factory(cpu::best_kernels(), 1, graphs)->make_backend(memory, {kUnlimited, kMiB})) {}

  Target target() { return {*ops, memory, "cuda"}; }
  Floats upload(std::span<const float> values, Index cols) { return target().upload(values, cols); }
  std::vector<float> download(Tensor x) { return target().download(x); }

  Memory memory;
  std::unique_ptr<Backend> ops;
};

}  // namespace tarn::test
