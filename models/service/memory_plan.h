#pragma once

#include "models/runtime/memory_estimate.h"
#include "models/service/load_options.h"

namespace tarn {

// Fits a load to the memory limit. What gives way, in this order, is an optional MTP layer, the weights that stay
// resident, the size of a step, the context, and the number of KV blocks. None of these changes a result, and
// asking for a longer context never gets a shorter one.
class MemoryPlan {
 public:
  MemoryPlan(const Checkpoint& checkpoint, const LoadOptions& options);

  Index limit() const { return limit_; }
  // With the resident weights and the step's size as planned.
  const LoadOptions& options() const { return options_; }
  // Whether it was the plan, and not the caller, that left weights in their file.
  bool has_limited_weights() const { return has_limited_weights_; }

  // The lowest limit that the whole context fits.
  Index needed_bytes() const;

  // At most the one that was asked for. Zero if not even one token fits.
  Index longest_context() const;

  // With the longest context, and a notice if that is lower than was asked for. Throws if the minimum does not fit.
  EngineOptions settle() const;

  MemoryOptions memory_options(const EngineOptions& settled) const;

  // The size of the KV caches once the prefix cache has filled.
  Index filled_kv_bytes(const EngineOptions& settled) const;

 private:
  void make_estimators();
  const ModelConfig& reference_config() const;
  void add_reference(const EngineOptions& engine, MemoryEstimate& needs) const;
  EngineOptions with_context(Index context) const;
  MemoryEstimate live_bytes(const EngineOptions& engine) const;
  MemoryEstimate reserved_bytes(const EngineOptions& engine) const;  // with the allocator's overhead
  Index uncounted_bytes(const EngineOptions& engine) const;
  Index blocks_that_fit(EngineOptions engine, Index other_bytes = 0) const;
  Index short_cache_blocks(EngineOptions engine) const;
  bool fits(const EngineOptions& engine, Index other_bytes = 0) const;
  void shorten_step();
  Index settle_context() const;
  std::string describe_limit() const;
  Error refusal(Index context) const;

  const Checkpoint& checkpoint_;
  LoadOptions options_;
  Index limit_;
  Index process_bytes_;                                 // of the limit, for the program itself and the caller
  std::optional<MemoryEstimator> estimator_;            // made again if the resident weights change
  std::optional<MemoryEstimator> reference_estimator_;  // if the reference has weights of its own
  bool has_limited_weights_ = false;
};

}  // namespace tarn
