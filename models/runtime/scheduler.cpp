#include "models/runtime/scheduler.h"

#include "core/strings.h"

namespace tarn {
namespace {

// Fewer shared tokens than this cost less to compute twice than a step's wait does.
constexpr Index kMinPrefixToWaitFor = 8;

// The blocks that it must add to hold the tokens that it has, and this many more.
Index missing_blocks(const Sequence& sequence, Index tokens_ahead) {
  const Index tokens = std::min(sequence.computable() + tokens_ahead, sequence.max_length - 1);
  return std::max<Index>(ceil_div(tokens, kBlockTokens) - std::ssize(sequence.table.blocks()), 0);
}

// Draft tokens are accepted up to the newest token, which either replaces a rejected one or follows them all.
Index accepted_rows(const Batch::Run& run, const Sequence& sequence) {
  return std::min(run.rows, std::ssize(sequence.request.prompt) - 1 - run.first_position);
}

}  // namespace

Scheduler::Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache, Drafter* drafter)
    : options_(options), cache_(cache), drafter_(drafter) {
  batch_.kv = layout;
}

EngineLoad Scheduler::load() const {
  EngineLoad load{.preemptions = preemptions_};
  for (const Sequence& sequence : sequences_) {
    if (!sequence.done()) ++(sequence.running ? load.running : load.waiting);
  }
  return load;
}

void Scheduler::remove_finished() {
  for (Sequence& sequence : sequences_) {
    if (sequence.done()) release(sequence);
  }
  sequences_.remove_if([](const Sequence& sequence) { return sequence.done(); });
}

void Scheduler::release(Sequence& sequence) {
  cache_.release(sequence.table);
  if (drafter_ != nullptr) drafter_->release(sequence.id);
}

const Batch& Scheduler::schedule(Index horizon) {
  preempt();
  admit();
  const Index rows = share_out(horizon);
  if (drafter_ != nullptr && horizon == kUnlimited) add_drafts(rows);
  batch_.clear_rows();
  row_owners_.clear();
  for (const Share& share : shares_) add_run(share);
  return batch_;
}

// Divides the step among the sequences, makes room in their tables, and returns its rows.
Index Scheduler::share_out(Index horizon) {
  shares_.clear();
  Index total = 0;
  // Sequences that are decoding go first, so that a long prompt never stalls an answer.
  for (const bool decoding : {true, false}) {
    for (Sequence& sequence : sequences_) {
      const Index waiting = std::min(sequence.computable(), horizon) - sequence.table.tokens();
      const Index rows =
          std::min({waiting, options_.max_num_batched_tokens - total, cache_.max_step_tokens(sequence.table)});
      if (!sequence.running || rows <= 0 || (waiting == 1) != decoding) continue;
      cache_.grow(sequence.table, sequence.table.tokens() + rows);
      shares_.push_back({&sequence, rows});
      total += rows;
    }
  }
  return total;
}

void Scheduler::add_drafts(Index rows) {
  const Index max_rows = std::min(kMaxSpeculativeRows, options_.max_num_batched_tokens) - rows;
  std::vector<DraftSlot> slots;
  std::vector<Share*> drafting;
  for (Share& share : shares_) {
    const Index max_tokens = std::min(max_draft_tokens(share), max_rows);
    if (max_tokens <= 0) continue;
    // A block that a rejected draft leaves unused stays in the table, since the sequence will soon reach it.
    cache_.grow(share.sequence->table, share.sequence->next_event + max_tokens);
    slots.push_back({share.sequence, max_tokens, cache_.state_bytes() > 0 ? share.own_rows : 0});
    drafting.push_back(&share);
  }
  if (slots.empty()) return;
  std::vector<std::vector<Token>> drafts = drafter_->propose(slots, rows, max_rows);
  for (size_t i = 0; i < drafts.size(); ++i) drafting[i]->draft = std::move(drafts[i]);
}

Index Scheduler::max_draft_tokens(const Share& share) const {
  const Sequence& sequence = *share.sequence;
  const Index first = sequence.table.tokens();
  const Index size = std::ssize(sequence.request.prompt);
  if (size == sequence.prompt_size || first + share.own_rows < size) return 0;
  Index end = sequence.max_length - 1;
  // The prefix cache can save a recurrent state only where a step ends on a block's boundary.
  if (cache_.state_bytes() > 0 && options_.prefix_cache) end = std::min(end, round_up(first + 1, kBlockTokens));
  if (missing_blocks_of_running(kMaxSpeculativeRows) > cache_.available_blocks())
    end = std::min(end, std::ssize(sequence.table.blocks()) * kBlockTokens);
  return end - size;
}

Index Scheduler::drafted_rows() const {
  Index rows = 0;
  for (const Share& share : shares_) rows += std::ssize(share.draft);
  return rows;
}

std::vector<VerifiedRun> Scheduler::verified_runs() const {
  std::vector<VerifiedRun> runs;
  for (const Batch::Run& run : batch_.runs) {
    const Sequence& sequence = owner_of(run.first_row);
    if (!sequence.has_failed) runs.push_back({sequence.id, run, sequence.request.prompt, accepted_rows(run, sequence)});
  }
  return runs;
}

Index Scheduler::commit() {
  Index accepted_drafts = 0;
  for (size_t i = 0; i < shares_.size(); ++i) {
    Sequence& sequence = *shares_[i].sequence;
    const Batch::Run& run = batch_.runs[i];
    const Index accepted = accepted_rows(run, sequence);
    accepted_drafts += std::max<Index>(accepted - shares_[i].own_rows, 0);
    // On a GPU a NaN may have reached any of its rows, so none goes into the prefix cache for other requests to find.
    if (sequence.has_failed) continue;
    // The new recurrent state includes the rejected tokens, so the next step recomputes the accepted ones.
    if (accepted < run.rows && cache_.state_bytes() > 0) continue;
    cache_.commit(sequence.table, std::span(sequence.request.prompt).first(run.first_position + accepted));
    cache_.advance_state(sequence.table);
  }
  return accepted_drafts;
}

Index Scheduler::missing_blocks_of_running(Index tokens_ahead) const {
  Index blocks = 0;
  for (const Sequence& sequence : sequences_) blocks += sequence.running ? missing_blocks(sequence, tokens_ahead) : 0;
  return blocks;
}

void Scheduler::preempt() {
  for (auto newest = sequences_.rbegin(); missing_blocks_of_running(0) > cache_.available_blocks(); ++newest) {
    release(*newest);
    preemptions_ += newest->running ? 1 : 0;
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

void Scheduler::add_run(const Share& share) {
  Sequence& sequence = *share.sequence;
  const Index first = sequence.table.tokens();
  const Index rows = share.own_rows + std::ssize(share.draft);
  const bool outputs_all = drafter_ != nullptr && drafter_->needs_hidden_states();
  batch_.runs.push_back(sequence.table.run(batch_.rows(), rows, first, sequence.request.adapters));
  for (Index i = 0; i < rows; ++i) {
    if (outputs_all || sequence.needs_logits_at(first + i)) batch_.output_rows.push_back(batch_.rows());
    batch_.tokens.push_back(i < share.own_rows ? sequence.request.prompt[first + i] : share.draft[i - share.own_rows]);
    batch_.positions.push_back(first + i);
    row_owners_.push_back(&sequence);
  }
}

}  // namespace tarn
