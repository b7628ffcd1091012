#include "models/runtime/model_runner.h"

#include "models/runtime/memory_estimate.h"
#include "ops/cpu/cpu_backend.h"

namespace tarn {
namespace {

std::unique_ptr<Backend> backend_for(const Checkpoint& checkpoint, const RunnerOptions& options, Memory& memory) {
  if (!options.gpu) return cpu::make_backend(options.kernels, options.threads, memory);
  return cuda::make_backend({options.kernels, options.threads, memory.on_host(Pool::kTemporaries)}, *options.gpu,
                            graph_scratch_bytes(checkpoint, options), memory);
}

}  // namespace

ModelRunner::ModelRunner(const Checkpoint& checkpoint, const RunnerOptions& options, Memory& memory)
    : memory_(memory),
      kernels_(options.kernels),
      backend_(backend_for(checkpoint, options, memory)),
      decoder_(checkpoint, options.weights, *backend_) {}

}  // namespace tarn
