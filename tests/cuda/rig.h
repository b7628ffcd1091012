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

  Floats upload(std::span<const float> values, Index cols) {
    Floats tensor(memory.temporaries(), std::ssize(values) / cols, cols);
    memory.device().write(std::as_bytes(values), tensor.data());
    return tensor;
  }

  std::vector<float> download(Tensor x) const {
    const std::span<const float> values = ops->read_back(x);
    return {values.begin(), values.end()};
  }

  Memory memory;
  std::unique_ptr<Backend> ops;
};

// Of sequences that have no cache.
inline Batch batch_of(const std::vector<Token>& tokens, std::vector<Index> output_rows = {}) {
  static std::byte* const no_block = nullptr;
  Batch batch = {{}, tokens, std::vector<Index>(tokens.size()), {}, std::move(output_rows)};
  for (Index row = 0; row < batch.rows(); ++row) batch.runs.push_back({row, 1, 0, &no_block});
  return batch;
}

}  // namespace tarn::test
