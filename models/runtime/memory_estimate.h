#pragma once

#include "models/runtime/dry_run_backend.h"
#include "models/runtime/engine_options.h"
#include "models/runtime/model_runner.h"

namespace tarn {

// Upper bounds on the bytes that an engine has live once every sequence has filled its context.
struct MemoryEstimate {
  Index weights = 0;
  Index kv = 0;
  Index scratch = 0;
  Index graphs = 0;  // CUDA graphs, which take their memory from the KV cache's pool
};

// Estimates memory by a dry run of the real Decoder. It reads no tensor, and an estimate then takes
// a pass or two over the layers. Absurd options get an absurd estimate, but never an overflow.
class MemoryEstimator {
 public:
  // The checkpoints must outlive it.
  MemoryEstimator(const Checkpoint& checkpoint, const RunnerOptions& options, const Checkpoint* draft_model = nullptr);

  // `scoring` wants logits for every token, and not just for the last. One thread at a time may call this.
  MemoryEstimate estimate(const EngineOptions& engine, bool scoring) const;

  // MemoryEstimate::kv alone.
  Index kv_bytes(const EngineOptions& engine) const;

  // Of embedding tables that stay in the mapped file. Their pages become resident as tokens use them.
  Index mapped_bytes() const { return backend_->mapped_bytes() + (draft_model_ ? draft_model_->mapped_bytes() : 0); }

  // What graphs need, for steps of at most this many rows.
  GraphCapacity graph_capacity(Index max_step_rows) const;

 private:
  Index step_scratch_bytes(const EngineOptions& engine, Index rows, Index outputs, Index sampling_bytes) const;
  Index mtp_scratch_bytes(const EngineOptions& engine, Index rows) const;
  void add_draft_model(const EngineOptions& engine, MemoryEstimate& needs) const;

  std::shared_ptr<const BackendFactory> factory_;
  std::unique_ptr<DryRunBackend> backend_;
  Decoder decoder_;
  std::unique_ptr<MtpDecoder> mtp_;
  std::unique_ptr<MemoryEstimator> draft_model_;
};

// The most that one KV cache takes.
Index cache_bytes(const ModelConfig& config, const EngineOptions& engine);

// The most that the host's heap needs to keep track of that cache.
Index bookkeeping_bytes(const ModelConfig& config, const EngineOptions& engine);

}  // namespace tarn
