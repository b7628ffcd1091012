#pragma once

#include <map>

#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/drafter.h"
#include "models/runtime/sequence.h"
#include "models/runtime/step_budget.h"
#include "ops/batch.h"

namespace tarn {

struct EngineLoad {
  Index running = 0;
  Index waiting = 0;      // for their turn, a slot, blocks, or a prefix that another sequence is computing
  Index preemptions = 0;  // so far
};

// Continuous batching with chunked prefill: each step takes a token from every sequence that is decoding, and fills the
// rest of its budget with prompts, first come, first served. When the KV cache runs out, the newest sequences are
// preempted: they release their blocks, and are recomputed later.
//
// A sequence's continuations are scored one after another in its own block table, each in one step if it fits. Like a
// rejected draft, what the next one does not share is never committed, so the prompt's blocks and state serve all.
//
// With EngineOptions::short_cache_blocks, a sequence that outgrows half the context waits until no other can run.
// It then gets the whole context. The memory is divided as before when only short ones are left, and one has to wait.
//
// With EngineOptions::favors_latency, the budget is one of time, and the prompt with the fewest tokens left goes first,
// both into a slot and into a step. The oldest prompt is overtaken only a few times in a row, so none starves.
class Scheduler {
 public:
  // `drafter` is null without speculative decoding.
  Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache, Drafter* drafter);

  // Ids must ascend.
  void add(Sequence sequence);
  void cancel(RequestId id);
  const std::map<RequestId, Sequence>& sequences() const { return sequences_; }
  EngineLoad load() const;

  // See Engine.
  std::optional<RequestId> next_to_restore() const;
  void end_restore(RequestId id);

  // Releases their blocks too.
  void remove_finished();

  // The next step, over positions below `horizon`. It may be empty.
  const Batch& schedule(Index horizon);
  Sequence& owner_of(Index row) const { return *row_owners_[row]; }
  Index drafted_rows() const;

  // False for a step whose time has gone to prompts. Its time also says little of what drafts cost.
  bool allows_drafts() const { return steps_with_prompts_ == 0; }

  // The time that the scheduled step took, with its sampling. Later budgets follow it.
  void record_step(double seconds) { step_times_.record(run_sizes_, seconds); }

  // Once the step's tokens have been sampled: how each of its runs fared.
  std::vector<VerifiedRun> verified_runs() const;

  // Says that the scheduled step has been computed. Returns how many of its draft tokens were accepted.
  Index commit();

 private:
  // What one sequence computes in the step: rows of its own tokens, and then any draft tokens.
  struct ScheduledRun {
    Sequence* sequence;
    Index own_rows;
    std::vector<Token> draft = {};
  };

  void release(Sequence& sequence);
  void stop(Sequence& sequence);
  void roll_back();
  Index missing_blocks_of_running(Index tokens_ahead) const;
  bool has_whole_context() const { return cache_limits_.context == options_.context; }
  bool is_short(const Sequence& sequence) const;
  void preempt();
  void fit_cache_to_sequences();

  void admit();
  std::vector<Sequence*> next_waiting(Index count);
  bool admit_or_defer(Sequence& sequence);
  bool waits_for_shared_prefix(const Sequence& sequence, Index cached);
  bool waits_for_shorter_prompts(const Sequence& sequence) const;
  void start(Sequence& sequence, Index cached);

  void schedule_by_token_budget(Index horizon);
  void schedule_by_time_budget(Index horizon);
  std::vector<Sequence*> order_prompts();
  Index max_rows_for(const Sequence& sequence, Index horizon) const;
  void schedule_rows(Sequence& sequence, Index rows);
  void add_drafts();
  Index max_draft_tokens(const ScheduledRun& scheduled) const;
  void add_run(const ScheduledRun& scheduled);

  EngineOptions options_;
  EngineOptions cache_limits_;  // those, or for short sequences
  KvCache& cache_;
  Drafter* drafter_;
  StepTimes step_times_;
  std::map<RequestId, Sequence> sequences_;  // in order of arrival
  std::vector<Sequence*> running_;           // likewise
  Index preemptions_ = 0;
  Index steps_with_prompts_ = 0;  // in a row, under a time budget

  // Of the scheduled step.
  Batch batch_;
  std::vector<Sequence*> row_owners_;
  std::vector<ScheduledRun> scheduled_;
  std::vector<RunSize> run_sizes_;
  Index own_rows_ = 0;
};

}  // namespace tarn
