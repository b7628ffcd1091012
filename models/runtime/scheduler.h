#pragma once

#include <list>

#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/request.h"
#include "models/runtime/speculative/ngram_proposer.h"
#include "ops/batch.h"

namespace tarn {

using RequestId = Index;

struct Sequence {
  RequestId id;
  EngineRequest request;  // its prompt grows by the tokens chosen
  Index prompt_size;
  Index length;  // that it may reach
  Index next_event;
  bool running = false;
  std::optional<Index> reused = {};  // tokens that the prefix cache had when it first ran
  KvCache::BlockTable table = {};
  NgramProposer drafter = {};

  bool done() const { return next_event >= length; }
  // The last token predicts nothing, and so is never computed.
  Index ready() const { return std::min(std::ssize(request.prompt), length - 1); }
  Index uncomputed() const { return ready() - table.tokens(); }
  // An event needs the logits of the token before it, which no cache holds.
  std::span<const Token> reusable() const { return std::span(request.prompt).first(next_event - 1); }
};

// Decides which tokens each step computes: first come, first served. When the cache runs out, the youngest sequences
// give up their blocks, and are computed again later.
class Scheduler {
 public:
  Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache);

  void add(Sequence sequence) { sequences_.push_back(std::move(sequence)); }
  std::list<Sequence>& sequences() { return sequences_; }  // in order of arrival

  // Forgets the sequences that are done.
  void retire();

  // The next step, over positions below `horizon`. It may be empty.
  const Batch& plan(Index horizon);
  Sequence& owner_of(Index row) const { return *row_owners_[row]; }
  Index drafted_rows() const { return drafted_rows_; }

  // Says that the planned step has been computed. Returns how many of its rows were wrong guesses.
  Index commit();

 private:
  Index blocks_owed(Index tokens_ahead) const;
  void preempt();
  void admit();
  bool awaits_shared_work(const Sequence& sequence, Index known);
  void add_run(Sequence& sequence, Index rows);
  Index add_draft(Sequence& sequence, Index max_rows);
  void add_row(Sequence& sequence, Token token, Index position);

  EngineOptions options_;
  KvCache& cache_;
  std::list<Sequence> sequences_;
  Batch batch_;
  std::vector<Sequence*> row_owners_;
  Index drafted_rows_ = 0;
};

}  // namespace tarn
