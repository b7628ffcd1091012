#pragma once

#include "models/runtime/engine.h"

namespace tarn {

// The most bytes that an engine has live once every sequence has filled its context.
struct MemoryEstimate {
  Index weights = 0;
  Index kv = 0;
  Index scratch = 0;
  Index graphs = 0;  // which take their memory from the cache's pool
};

// `scoring` wants logits for every token, and not just for the last.
MemoryEstimate estimate_memory(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine,
                               bool scoring);

// Forecast::kv alone.
Index cache_bytes(const ModelConfig& config, const EngineOptions& engine);

// What any step that fits a bucket takes, with its logits. Zero without graphs.
Index graph_scratch_bytes(const Checkpoint& checkpoint, const RunnerOptions& model);

}  // namespace tarn
