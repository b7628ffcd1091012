#include "models/runtime/model_runner.h"

#include "models/runtime/memory_estimate.h"

namespace tarn {
namespace {

std::unique_ptr<Backend> backend_for(const Checkpoint& checkpoint, const RunnerOptions& options, Memory& memory,
                                     Index max_step_rows) {
  const bool uses_graphs = max_step_rows > 0 && options.backend->graph_rows(max_step_rows) > 0;
  return options.backend->make_backend(
      memory, uses_graphs ? MemoryEstimator(checkpoint, options).graph_capacity(max_step_rows) : GraphCapacity());
}

}  // namespace

ModelRunner::ModelRunner(const Checkpoint& checkpoint, const RunnerOptions& options, Memory& memory,
                         Index max_step_rows)
    : memory_(memory),
      kernels_(options.backend->host_kernels()),
      backend_(backend_for(checkpoint, options, memory, max_step_rows)),
      decoder_(checkpoint, options.weights, *backend_) {
  if (!options.mtp) return;
  mtp_backend_ = options.backend->make_backend(memory, {});
  mtp_ = std::make_unique<MtpDecoder>(checkpoint, options.weights, decoder_, *mtp_backend_);
}

}  // namespace tarn
