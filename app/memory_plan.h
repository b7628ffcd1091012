#pragma once

#include "app/options.h"
#include "models/runtime/memory_estimate.h"

namespace tarn {

// What a command is about to do, as far as memory goes.
struct Job {
  EngineOptions engine;
  Index least_context;  // below this the job cannot be done; down to it, the context gives way to the limit
  bool scoring = false;
  std::optional<DType> second_cache = {};  // --against-kv
  bool takes_turns = false;  // sequences may wait for each other, so the cache need hold just one full context
};

// Weighs a job against --memory-limit, or else against the memory available.
class MemoryPlan {
 public:
  MemoryPlan(const EngineFlags& flags, const Checkpoint& checkpoint, const Job& job);

  Index limit() const { return limit_; }
  const EngineFlags& flags() const { return flags_; }  // with --resident-weights, if the weights do not fit

  // With the allocator's slack.
  MemoryEstimate needs(Index context) const { return needs(options_for(context)); }
  MemoryEstimate needs(const EngineOptions& engine) const;

  // At most the job's own. Zero if not even one token fits.
  Index longest_context() const;

  // With the longest context, and a notice if that is lower than the job's own. Throws if the job cannot be done.
  EngineOptions settle() const;

 private:
  EngineOptions options_for(Index context) const;
  MemoryEstimate live_bytes(EngineOptions engine) const;
  Index settle_context() const;
  [[noreturn]] void refuse(Index context, std::string_view limit, std::string_view first_remedy) const;

  EngineFlags flags_;
  const Checkpoint& checkpoint_;
  Job job_;
  Index limit_;
  std::optional<MemoryEstimator> estimator_;
};

}  // namespace tarn
