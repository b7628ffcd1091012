#pragma once

#include <list>
#include <memory>

#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/request.h"
#include "models/runtime/speculative/proposer.h"
#include "ops/batch.h"

namespace tarn {

using RequestId = Index;

// A request that the engine has accepted, and how far it has come.
struct Sequence {
  RequestId id;
  EngineRequest request;  // its prompt grows by the tokens sampled
  Index prompt_size;
  Index max_length;                    // in tokens; it is lowered to end the sequence
  Index next_event;                    // the position of the next token to report
  std::unique_ptr<Proposer> proposer;  // null without speculative decoding
  bool running = false;
  bool has_failed = false;
  std::optional<Index> reused = {};  // tokens that the prefix cache had when it first ran
  BlockTable table = {};

  bool done() const { return next_event >= max_length; }
  // The last token predicts nothing, and so is never computed.
  Index computable() const { return std::min(std::ssize(request.prompt), max_length - 1); }
  Index uncomputed() const { return computable() - table.tokens(); }
  // An event needs the logits of the token before it, which no cache holds.
  std::span<const Token> cacheable_prefix() const { return std::span(request.prompt).first(next_event - 1); }
};

// Continuous batching with chunked prefill: each step takes a token from every sequence that is decoding, and fills the
// rest of its budget with prompts, first come, first served. When the KV cache runs out, the newest sequences are
// preempted: they release their blocks, and are recomputed later.
class Scheduler {
 public:
  Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache);

  void add(Sequence sequence) { sequences_.push_back(std::move(sequence)); }
  std::list<Sequence>& sequences() { return sequences_; }  // in order of arrival

  // Releases their blocks too.
  void remove_finished();

  // The next step, over positions below `horizon`. It may be empty.
  const Batch& schedule(Index horizon);
  Sequence& owner_of(Index row) const { return *row_owners_[row]; }
  Index drafted_rows() const { return drafted_rows_; }

  // Says that the scheduled step has been computed. Returns how many of its draft tokens were rejected.
  Index commit();

 private:
  Index missing_blocks_of_running(Index tokens_ahead) const;
  void preempt();
  void admit();
  bool waits_for_shared_prefix(const Sequence& sequence, Index cached);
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
