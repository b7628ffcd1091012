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

void add_kernel_use(KernelUse& use, const Checkpoint& checkpoint, const WeightOptions& weights, const KvLayout& kv) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.cols == 1 || is_conv_kernel(name) || checkpoint.is_only_looked_up(name)) continue;
    const bool is_expert = name.find("experts.") != std::string::npos;
    (is_expert ? use.expert_types : use.weight_types).insert(loaded_type(checkpoint, name, weights.preset));
  }
  for (const auto& [name, lora] : checkpoint.loras) use.weight_types.insert({lora.a.type, lora.b.type});
  if (kv.layers > kv.sliding_layers) use.attention_layers.push_back(kv.full_attention());
  if (kv.sliding_layers > 0) use.attention_layers.push_back(kv.sliding());
}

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
