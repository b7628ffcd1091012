#pragma once

#include <list>

#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/drafter.h"
#include "models/runtime/sequence.h"
#include "ops/batch.h"

namespace tarn {

struct EngineLoad {
  Index running = 0;
  Index waiting = 0;      // for a slot, for blocks, or for a prefix that another sequence is computing
  Index preemptions = 0;  // so far
};

// Continuous batching with chunked prefill: each step takes a token from every sequence that is decoding, and fills the
// rest of its budget with prompts, first come, first served. When the KV cache runs out, the newest sequences are
// preempted: they release their blocks, and are recomputed later.
class Scheduler {
 public:
  // `drafter` is null without speculative decoding.
  Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache, Drafter* drafter);

  void add(Sequence sequence) { sequences_.push_back(std::move(sequence)); }
  std::list<Sequence>& sequences() { return sequences_; }  // in order of arrival

  EngineLoad load() const;

  // Releases their blocks too.
  void remove_finished();

  // The next step, over positions below `horizon`. It may be empty.
  const Batch& schedule(Index horizon);
  Sequence& owner_of(Index row) const { return *row_owners_[row]; }
  Index drafted_rows() const;

  // Once the step's tokens have been sampled: how each of its runs fared.
  std::vector<VerifiedRun> verified_runs() const;

  // Says that the scheduled step has been computed. Returns how many of its draft tokens were accepted.
  Index commit();

 private:
  // One run of the batch.
  struct Share {
    Sequence* sequence;
    Index own_rows;
    std::vector<Token> draft = {};
  };

  void release(Sequence& sequence);
  Index missing_blocks_of_running(Index tokens_ahead) const;
  void preempt();
  void admit();
  bool waits_for_shared_prefix(const Sequence& sequence, Index cached);
  Index share_out(Index horizon);
  void add_drafts(Index rows);
  Index max_draft_tokens(const Share& share) const;
  void add_run(const Share& share);

  EngineOptions options_;
  KvCache& cache_;
  Drafter* drafter_;
  std::list<Sequence> sequences_;
  Batch batch_;
  std::vector<Sequence*> row_owners_;
  std::vector<Share> shares_;
  Index preemptions_ = 0;
};

}  // namespace tarn
