#pragma once

#include "models/layers/decoder.h"
#include "ops/cuda/cuda_backend.h"

namespace tarn {

struct RunnerOptions {
  const cpu::Kernels& kernels;
  int threads;
  WeightOptions weights = {};
  std::optional<cuda::GraphOptions> gpu = {};  // if the memory is a GPU's
};

// A checkpoint, loaded and ready for any number of engines. The checkpoint and the memory must outlive it.
class ModelRunner {
 public:
  ModelRunner(const Checkpoint& checkpoint, const RunnerOptions& options, Memory& memory);

  const ModelConfig& config() const { return decoder_.config(); }
  const Decoder& decoder() const { return decoder_; }
  const cpu::Kernels& kernels() const { return kernels_; }
  Memory& memory() const { return memory_; }

 private:
  Memory& memory_;
  const cpu::Kernels& kernels_;
  std::unique_ptr<Backend> backend_;
  Decoder decoder_;
};

}  // namespace tarn
