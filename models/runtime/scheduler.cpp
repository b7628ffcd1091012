#include "models/runtime/scheduler.h"

#include "core/strings.h"

namespace tarn {
namespace {

// Fewer shared tokens than this cost less to compute twice than a step's wait does.
constexpr Index kWorthWaitingFor = 8;

Index blocks_lacking(const Sequence& sequence, Index tokens_ahead) {
  const Index tokens = std::min(sequence.ready() + tokens_ahead, sequence.length - 1);
  return ceil_div(tokens, kBlockTokens) - std::ssize(sequence.table.blocks());
}

}  // namespace

Scheduler::Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache)
    : options_(options), cache_(cache) {
  batch_.kv = layout;
}

void Scheduler::retire() {
  for (Sequence& sequence : sequences_) {
    if (sequence.done()) cache_.release(sequence.table);
  }
  sequences_.remove_if([](const Sequence& sequence) { return sequence.done(); });
}

const Batch& Scheduler::plan(Index horizon) {
  preempt();
  admit();
  batch_.tokens.clear();
  batch_.positions.clear();
  batch_.runs.clear();
  batch_.output_rows.clear();
  row_owners_.clear();
  drafted_rows_ = 0;
  Index spare_rows = options_.drafts ? std::min(kMaxSpeculativeRows, options_.max_num_batched_tokens) : 0;
  for (const Sequence& sequence : sequences_) spare_rows -= sequence.running ? sequence.uncomputed() : 0;
  // Sequences that are decoding go first, so that a long prompt never stalls an answer.
  for (const bool decoding : {true, false}) {
    for (Sequence& sequence : sequences_) {
      const Index waiting = std::min(sequence.ready(), horizon) - sequence.table.tokens();
      const Index rows =
          std::min({waiting, options_.max_num_batched_tokens - batch_.rows(), cache_.longest_run(sequence.table)});
      if (!sequence.running || rows <= 0 || (waiting == 1) != decoding) continue;
      add_run(sequence, rows);
      if (decoding && spare_rows > 0 && horizon == kUnlimited) spare_rows -= add_draft(sequence, spare_rows);
    }
  }
  return batch_;
}

Index Scheduler::commit() {
  Index wrong_rows = 0;
  for (const Batch::Run& run : batch_.runs) {
    Sequence& sequence = owner_of(run.first_row);
    // A draft holds as far as the newest token, which differs from it or comes after it.
    const std::span<const Token> tokens = sequence.request.prompt;
    const Index end = run.first_position + run.rows;
    const Index right = std::min(end, std::ssize(tokens) - 1);
    if (drafted_rows_ > 0) wrong_rows += std::min(end - right, run.rows - 1);
    // A state cannot be wound back. The next step computes the right rows again, with its own.
    if (right < end && cache_.state_bytes() > 0) continue;
    cache_.commit(sequence.table, tokens.first(right));
    cache_.advance_state(sequence.table);
  }
  return wrong_rows;
}

Index Scheduler::blocks_owed(Index tokens_ahead) const {
  Index blocks = 0;
  for (const Sequence& sequence : sequences_) blocks += sequence.running ? blocks_lacking(sequence, tokens_ahead) : 0;
  return blocks;
}

void Scheduler::preempt() {
  for (auto youngest = sequences_.rbegin(); blocks_owed(0) > cache_.room(); ++youngest) {
    cache_.release(youngest->table);
    youngest->running = false;
  }
}

void Scheduler::admit() {
  Index max_recurrent_seqs = options_.max_recurrent_seqs(batch_.kv);
  Index sliding_parts = options_.sliding_parts_to_hold(batch_.kv);
  for (Sequence& sequence : sequences_) {
    sliding_parts -= std::min(parts_in_window(batch_.kv), ceil_div(sequence.length, kBlockTokens));
    if (max_recurrent_seqs-- == 0 || sliding_parts < 0) return;
    if (sequence.running) continue;
    cache_.release(sequence.table);  // of an attempt that ran out of memory
    const KvCache::Match match = cache_.find(sequence.reusable(), sequence.request.adapters);
    if (awaits_shared_work(sequence, match.tokens)) continue;
    // With room for all to grow by a block, so that no sequence starts only to be stopped.
    const Index needed = blocks_owed(kBlockTokens) + blocks_lacking(sequence, kBlockTokens) - match.blocks_in_use;
    if (needed > cache_.room()) return;
    cache_.reuse(sequence.table, sequence.reusable(), sequence.request.adapters);
    sequence.running = true;
    if (!sequence.reused) sequence.reused = match.tokens;
  }
}

// Returns whether another sequence is computing enough of this one's start to be worth waiting for.
bool Scheduler::awaits_shared_work(const Sequence& sequence, Index known) {
  if (!options_.prefix_cache) return false;
  const Index unit = cache_.state_bytes() > 0 ? kBlockTokens : 1;  // in which tokens can be shared
  for (Sequence& other : sequences_) {
    if (!other.running || other.request.adapters != sequence.request.adapters) continue;
    const Index common = common_prefix(other.request.prompt, sequence.reusable()) / unit * unit;
    if (common < known + kWorthWaitingFor || other.table.tokens() >= common) continue;
    KvCache::await(other.table, common);
    return true;
  }
  return false;
}

void Scheduler::add_run(Sequence& sequence, Index rows) {
  const Index first = sequence.table.tokens();
  cache_.grow(sequence.table, first + rows);
  const KvCache::BlockTable& table = sequence.table;
  batch_.runs.push_back({batch_.rows(), rows, first, table.blocks().data(), table.sliding_parts().data(), table.state(),
                         table.next_state(), sequence.request.adapters});
  for (Index position = first; position < first + rows; ++position)
    add_row(sequence, sequence.request.prompt[position], position);
}

// Lengthens the last run, and returns by how much. It stays within its block, so a wrong guess leaves none to give
// back.
Index Scheduler::add_draft(Sequence& sequence, Index max_rows) {
  Index position = std::ssize(sequence.request.prompt);
  const Index room = std::min(round_up(position, kBlockTokens), sequence.length - 1) - position;
  if (room <= 0) return 0;
  const std::span<const Token> draft = sequence.drafter.guess(sequence.request.prompt, std::min(max_rows, room));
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
