#pragma once

#include "models/layers/decoder.h"
#include "models/layers/mtp_decoder.h"
#include "ops/backend_factory.h"

namespace tarn {

struct RunnerOptions {
  std::shared_ptr<const BackendFactory> backend;
  WeightOptions weights = {};
  bool mtp = false;  // loads the MTP layer, which the checkpoint must have
};

// Adds the kernels that this checkpoint would run, with a KV cache of this layout.
void add_kernel_use(KernelUse& use, const Checkpoint& checkpoint, const WeightOptions& weights, const KvLayout& kv);

// A checkpoint, loaded and ready for any number of engines. The checkpoint and the memory must outlive it.
class ModelRunner {
 public:
  // No memory is set aside for graphs of steps longer than `max_step_rows`. Such steps still run, but eagerly.
  ModelRunner(const Checkpoint& checkpoint, const RunnerOptions& options, Memory& memory,
              Index max_step_rows = kUnlimited);

  const ModelConfig& config() const { return decoder_.config(); }
  const Decoder& decoder() const { return decoder_; }
  const MtpDecoder* mtp() const { return mtp_.get(); }  // null unless it was asked for
  const cpu::Kernels& kernels() const { return kernels_; }
  Memory& memory() const { return memory_; }

 private:
  Memory& memory_;
  const cpu::Kernels& kernels_;
  std::unique_ptr<Backend> backend_;
  Decoder decoder_;
  std::unique_ptr<Backend> mtp_backend_;
  std::unique_ptr<MtpDecoder> mtp_;
};

}  // namespace tarn
