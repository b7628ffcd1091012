#pragma once

#include <functional>

#include "models/runtime/model_runner.h"
#include "models/runtime/scheduler.h"

namespace tarn {

// Logits are computed for this many rows at a time, since each is as wide as the vocabulary.
inline constexpr Index kLogitRows = 48;

// The finish reason. kComplete is for a grammar that is satisfied and allows nothing more.
enum class Finish { kNotYet, kEndToken, kComplete, kLength };

// One token of a sequence, newly sampled or scored.
struct TokenEvent {
  RequestId request;
  Index position;
  Token token;
  const Distribution& distribution;
  Finish finish;
  Index reused;        // tokens of the prompt that came from the prefix cache
  Index continuation;  // that is being scored, if any; after its last token, `token` is the likeliest
};

// Of speculative decoding, in tokens.
struct DraftCounts {
  Index drafted = 0;
  Index accepted = 0;
};

// Runs requests with continuous batching. It is batch-invariant: no request's results depend on the others.
class Engine {
 public:
  using Listener = FunctionRef<void(const TokenEvent&)>;

  // Is told before each layer how far the step has come. It may throw to give up the step.
  using ProgressCallback = std::function<void(const Batch& step, double share_done)>;

  // Is told of a request that cannot go on, and gets no more events. The others are not affected.
  using FailureCallback = std::function<void(RequestId, const Error&)>;

  // With EngineOptions::drafts, `proposer` drafts beside n-gram lookup and the grammar, which need no weights.
  Engine(const ModelRunner& model, const EngineOptions& options, std::unique_ptr<Proposer> proposer = nullptr);

  // Checks the request first. One that asks for no events is done at once.
  RequestId submit(EngineRequest request, Index restorable_tokens = 0);

  // A request with restorable tokens is scheduled as if they were cached. Once it has a slot and room in the KV cache,
  // it waits for the caller to put them there, as far as it can, and to call end_restore(). The shortest is next.
  std::optional<RequestId> next_to_restore() const { return scheduler_.next_to_restore(); }
  void end_restore(RequestId id) { scheduler_.end_restore(id); }

  // There will be no more events for it. May be called from a listener.
  void cancel(RequestId id) { scheduler_.cancel(id); }

  // One forward pass. No sequence computes positions from `horizon` on, which lets a caller keep two engines in step.
  // Returns false if there was nothing to do. If it throws, nothing is lost: the next step resumes from the last event.
  bool step(Listener listener, Index horizon = kUnlimited);

  // Steps until there is nothing to do.
  void finish(Listener listener, Index horizon = kUnlimited) {
    while (step(listener, horizon)) {
    }
  }

  void set_progress_callback(ProgressCallback callback) { on_progress_ = std::move(callback); }

  // For that callback: whose rows these are.
  RequestId owner_of(const Batch::Run& run) const { return scheduler_.owner_of(run.first_row).id; }

  // Without one, step() throws the error.
  void set_failure_callback(FailureCallback callback) { on_failure_ = std::move(callback); }

  // Gives back the scratch, and the KV cache if nothing in it is of use. Call it before waiting for a user.
  void trim();

  KvCache& cache() { return cache_; }
  Index kv_bytes() const { return cache_.bytes() + (drafter_ ? drafter_->kv_bytes() : 0); }
  DraftCounts draft_counts() const { return draft_counts_; }
  EngineLoad load() const { return scheduler_.load(); }

 private:
  bool try_step(Listener listener, Index horizon);
  void record_time(const Batch& batch, double start);
  void trim_after_long_prefill();
  void report(const Batch& batch, Tensor hidden, Listener listener);
  void report_rows(const Batch& batch, Index first_output, Tensor hidden, Listener listener);
  void advance(Sequence& sequence, std::span<const float> logits, Listener listener);
  void advance_in_continuation(Sequence& sequence, const Distribution& distribution, Listener listener);
  Finish append_token(Sequence& sequence, const Distribution& distribution);

  const ModelRunner& model_;
  EngineOptions options_;
  KvCache cache_;
  std::unique_ptr<Drafter> drafter_;  // null without speculative decoding
  Scheduler scheduler_;
  ProgressCallback on_progress_;
  FailureCallback on_failure_;
  DraftCounts draft_counts_;
  RequestId next_id_ = 0;
  Index longest_step_ = 0;  // in rows, since the last trim
};

}  // namespace tarn
