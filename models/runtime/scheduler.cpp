#include "models/runtime/scheduler.h"

#include "core/strings.h"

namespace tarn {
namespace {

// Fewer shared tokens than this cost less to compute twice than a step's wait does.
constexpr Index kMinPrefixToWaitFor = 8;

// The blocks that it must add to hold the tokens that it has, and this many more.
Index missing_blocks(const Sequence& sequence, Index tokens_ahead) {
  const Index tokens = std::min(sequence.computable() + tokens_ahead, sequence.max_length - 1);
  return ceil_div(tokens, kBlockTokens) - std::ssize(sequence.table.blocks());
}

}  // namespace

Scheduler::Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache)
    : options_(options), cache_(cache) {
  batch_.kv = layout;
}

void Scheduler::remove_finished() {
  for (Sequence& sequence : sequences_) {
    if (sequence.done()) cache_.release(sequence.table);
  }
  sequences_.remove_if([](const Sequence& sequence) { return sequence.done(); });
}

const Batch& Scheduler::schedule(Index horizon) {
  preempt();
  admit();
  batch_.tokens.clear();
  batch_.positions.clear();
  batch_.runs.clear();
  batch_.output_rows.clear();
  row_owners_.clear();
  drafted_rows_ = 0;
  Index draft_budget = std::min(kMaxSpeculativeRows, options_.max_num_batched_tokens);
  for (const Sequence& sequence : sequences_) draft_budget -= sequence.running ? sequence.uncomputed() : 0;
  // Sequences that are decoding go first, so that a long prompt never stalls an answer.
  for (const bool decoding : {true, false}) {
    for (Sequence& sequence : sequences_) {
      const Index waiting = std::min(sequence.computable(), horizon) - sequence.table.tokens();
      const Index rows =
          std::min({waiting, options_.max_num_batched_tokens - batch_.rows(), cache_.max_step_tokens(sequence.table)});
      if (!sequence.running || rows <= 0 || (waiting == 1) != decoding) continue;
      add_run(sequence, rows);
      if (decoding && sequence.proposer && draft_budget > 0 && horizon == kUnlimited)
        draft_budget -= add_draft(sequence, draft_budget);
    }
  }
  return batch_;
}

Index Scheduler::commit() {
  Index rejected_rows = 0;
  for (const Batch::Run& run : batch_.runs) {
    Sequence& sequence = owner_of(run.first_row);
    // Draft tokens are accepted up to the newest token, which either replaces a rejected one or follows them all.
    const std::span<const Token> tokens = sequence.request.prompt;
    const Index end = run.first_position + run.rows;
    const Index accepted_end = std::min(end, std::ssize(tokens) - 1);
    if (drafted_rows_ > 0) rejected_rows += std::min(end - accepted_end, run.rows - 1);
    // A NaN may have reached any of its rows, so none goes into the prefix cache for other requests to find.
    if (sequence.has_failed) continue;
    // The new recurrent state includes the rejected tokens, so the next step recomputes the accepted ones.
    if (accepted_end < end && cache_.state_bytes() > 0) continue;
    cache_.commit(sequence.table, tokens.first(accepted_end));
    cache_.advance_state(sequence.table);
  }
  return rejected_rows;
}

Index Scheduler::missing_blocks_of_running(Index tokens_ahead) const {
  Index blocks = 0;
  for (const Sequence& sequence : sequences_) blocks += sequence.running ? missing_blocks(sequence, tokens_ahead) : 0;
  return blocks;
}

void Scheduler::preempt() {
  for (auto newest = sequences_.rbegin(); missing_blocks_of_running(0) > cache_.available_blocks(); ++newest) {
    cache_.release(newest->table);
    newest->running = false;
  }
}

void Scheduler::admit() {
  Index free_slots = options_.max_recurrent_seqs(batch_.kv);
  Index sliding_parts = options_.sliding_parts_to_hold(batch_.kv);
  for (Sequence& sequence : sequences_) {
    sliding_parts -= std::min(parts_in_window(batch_.kv), ceil_div(sequence.max_length, kBlockTokens));
    if (free_slots-- == 0 || sliding_parts < 0) return;
    if (sequence.running) continue;
    cache_.release(sequence.table);  // of an attempt that ran out of memory
    const KvCache::Match match = cache_.find(sequence.cacheable_prefix(), sequence.request.adapters);
    if (waits_for_shared_prefix(sequence, match.tokens)) continue;
    // With room for all to grow by a block, so that no sequence is admitted only to be preempted.
    const Index needed =
        missing_blocks_of_running(kBlockTokens) + missing_blocks(sequence, kBlockTokens) - match.blocks_in_use;
    if (needed > cache_.available_blocks()) return;
    cache_.reuse(sequence.table, sequence.cacheable_prefix(), sequence.request.adapters);
    sequence.running = true;
    if (!sequence.reused) sequence.reused = match.tokens;
  }
}

// Returns whether another sequence is computing enough of this one's prefix to be worth waiting for.
bool Scheduler::waits_for_shared_prefix(const Sequence& sequence, Index cached) {
  if (!options_.prefix_cache) return false;
  const Index unit = cache_.state_bytes() > 0 ? kBlockTokens : 1;  // in which tokens can be shared
  for (Sequence& other : sequences_) {
    if (!other.running || other.request.adapters != sequence.request.adapters) continue;
    const Index common = common_prefix(other.request.prompt, sequence.cacheable_prefix()) / unit * unit;
    if (common < cached + kMinPrefixToWaitFor || other.table.tokens() >= common) continue;
    KvCache::request_checkpoint(other.table, common);
    return true;
  }
  return false;
}

void Scheduler::add_run(Sequence& sequence, Index rows) {
  const Index first = sequence.table.tokens();
  cache_.grow(sequence.table, first + rows);
  const BlockTable& table = sequence.table;
  batch_.runs.push_back({batch_.rows(), rows, first, table.blocks().data(), table.sliding_parts().data(), table.state(),
                         table.next_state(), sequence.request.adapters});
  for (Index position = first; position < first + rows; ++position)
    add_row(sequence, sequence.request.prompt[position], position);
}

// Appends draft tokens to the last run, and returns how many. They stay within its last block, so rejecting them
// leaves no block to release.
Index Scheduler::add_draft(Sequence& sequence, Index max_rows) {
  Index position = std::ssize(sequence.request.prompt);
  const Index rows_left = std::min(round_up(position, kBlockTokens), sequence.max_length - 1) - position;
  if (rows_left <= 0) return 0;
  const std::span<const Token> draft =
      sequence.proposer->propose(sequence.request.prompt, std::min(max_rows, rows_left));
  for (const Token token : draft) add_row(sequence, token, position++);
  batch_.runs.back().rows += std::ssize(draft);
  drafted_rows_ += std::ssize(draft);
  return std::ssize(draft);
}

void Scheduler::add_row(Sequence& sequence, Token token, Index position) {
  if (position + 1 >= sequence.next_event) batch_.output_rows.push_back(batch_.rows());
  batch_.tokens.push_back(token);
  batch_.positions.push_back(position);
  row_owners_.push_back(&sequence);
}

}  // namespace tarn
