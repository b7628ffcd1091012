#pragma once

#include <memory>

#include "app/memory_plan.h"

namespace tarn {

// A model in memory, within the limit, and traced if the flags say so.
class LoadedModel {
 public:
  // Throws before loading if the job cannot fit. The checkpoint must outlive it.
  LoadedModel(const EngineFlags& flags, const Checkpoint& checkpoint, const Job& job, Watcher* watcher = nullptr);

  const ModelRunner& model() const { return *model_; }
  Memory& memory() const { return *memory_; }
  const EngineOptions& engine_options() const { return engine_options_; }

 private:
  EngineOptions engine_options_;
  std::unique_ptr<Memory> memory_;
  std::optional<ModelRunner> model_;
};

}  // namespace tarn
