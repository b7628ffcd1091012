#include "app/loaded_model.h"

#include <algorithm>

#include "app/loading.h"
#include "core/log.h"
#include "core/units.h"

namespace tarn {

LoadedModel::LoadedModel(const EngineFlags& flags, const Checkpoint& checkpoint, const Job& job, Watcher* watcher) {
  const MemoryPlan plan(flags, checkpoint, job);
  engine_options_ = plan.settle();
  const MemoryEstimate needs = plan.needs(engine_options_);
  MemoryOptions options = {.limit = plan.limit(), .cache_limit = plan.limit() - needs.weights - needs.scratch};
  const Index padding = 4 * kCacheLine * (std::ssize(checkpoint.tensors) + std::ssize(checkpoint.loras));
  options.weights_bytes = needs.weights + padding;
  for (Watcher* one : {watcher, flags.trace}) {
    if (one != nullptr) options.watchers.push_back(one);
  }

  const auto converts = [&](const auto& entry) {
    return loaded_type(checkpoint, entry.first, flags.preset) != entry.second.type;
  };
  if (flags.preset != nullptr && std::ranges::none_of(checkpoint.tensors, converts)) {
    log::warn("--weights has no effect: the model has no floating-point matrices of another type");
  }
  log::debug("on {0}, with the {2} kernels for {1} threads of the host; {3} allocator", flags.device.text(),
             flags.threads.front(), flags.kernels.front()->isa, flags.allocator.name);
  const RunnerOptions settled = model_options(plan.flags());
  if (!flags.resident_weights && !matrices_left_in_file(checkpoint, settled.weights).empty()) {
    log::warn(
        "the model does not fit the {} that are available, so part of it is read from its file at each step; a smaller "
        "one would be much faster",
        format_bytes(plan.limit()));
  }
  memory_ = std::make_unique<Memory>(flags.allocator, options);
  model_.emplace(checkpoint, settled, *memory_, engine_options_.longest_step());
  memory_->reset_counts();
}

}  // namespace tarn
