#include "models/runtime/scheduler.h"

#include <tuple>
#include <utility>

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

Index uncached_tokens(const Sequence& sequence, Index cached) {
  return sequence.computable() - std::max(cached, sequence.restorable);
}

// Draft tokens are accepted up to the newest token, which either replaces a rejected one or follows them all.
// Those of a continuation that has ended are accepted as far as the next one shares them.
Index accepted_rows(const Batch::Run& run, const Sequence& sequence) {
  const Index end =
      sequence.is_sampled() ? std::ssize(sequence.request.prompt) - 1 : sequence.unchanged.value_or(kUnlimited);
  return std::clamp<Index>(end - run.first_position, 0, run.rows);
}

// So the oldest prompt gets at least every fourth admission, and every fourth step.
constexpr Index kMaxTimesOvertaken = 3;

// Then the decoding sequences get a step of their own, since mixed steps cannot show which part of their time is for
// decoding.
constexpr Index kMaxStepsWithPrompts = 24;

bool is_overdue(const Sequence& sequence) { return sequence.times_overtaken >= kMaxTimesOvertaken; }

// An answer that was preempted goes on before any new one begins.
std::tuple<int, Index, RequestId> admission_order(const Sequence* sequence) {
  if (sequence->has_answer_begun()) return {0, 0, sequence->id};
  if (is_overdue(*sequence)) return {1, 0, sequence->id};
  return {2, sequence->uncached, sequence->id};
}

RunSize size_of_run(const Sequence& sequence, Index rows) {
  return {sequence.table.tokens(), rows, sequence.next_event - 1};
}

}  // namespace

Scheduler::Scheduler(const EngineOptions& options, const KvLayout& layout, KvCache& cache, Drafter* drafter)
    : options_(options),
      cache_limits_(options.for_short_sequences()),
      cache_(cache),
      drafter_(drafter),
      step_times_(layout, options.relative_cost) {
  batch_.kv = layout;
}

void Scheduler::add(Sequence sequence) {
  // A long conversation of which only the last turn is new counts as a short prompt.
  if (options_.favors_latency)
    sequence.uncached =
        uncached_tokens(sequence, cache_.find(sequence.cacheable_prefix(), sequence.request.adapters).tokens);
  const RequestId id = sequence.id;
  sequences_.emplace(id, std::move(sequence));
}

void Scheduler::cancel(RequestId id) {
  if (const auto found = sequences_.find(id); found != sequences_.end()) found->second.max_length = 0;
}

EngineLoad Scheduler::load() const {
  EngineLoad load{.preemptions = preemptions_};
  for (const auto& [id, sequence] : sequences_) {
    if (!sequence.done()) ++(sequence.running ? load.running : load.waiting);
  }
  return load;
}

std::optional<RequestId> Scheduler::next_to_restore() const {
  const Sequence* shortest = nullptr;
  for (const Sequence* sequence : running_) {
    if (sequence->awaits_restore() && (shortest == nullptr || sequence->restorable < shortest->restorable))
      shortest = sequence;
  }
  return shortest == nullptr ? std::nullopt : std::optional(shortest->id);
}

// It starts again at once, since nothing else holds the restored blocks. Its admission left room for them.
void Scheduler::end_restore(RequestId id) {
  Sequence& sequence = sequences_.at(id);
  stop(sequence);
  sequence.restorable = 0;
  sequence.reused.reset();
  start(sequence, cache_.find(sequence.cacheable_prefix(), sequence.request.adapters).tokens);
}

void Scheduler::remove_finished() {
  for (Sequence* sequence : running_) {
    if (sequence->done()) release(*sequence);
  }
  std::erase_if(running_, [](const Sequence* sequence) { return sequence->done(); });
  std::erase_if(sequences_, [](const auto& entry) { return entry.second.done(); });
}

void Scheduler::release(Sequence& sequence) {
  cache_.release(sequence.table);
  if (drafter_ != nullptr) drafter_->release(sequence.id);
}

void Scheduler::stop(Sequence& sequence) {
  release(sequence);
  sequence.running = false;
  std::erase(running_, &sequence);
}

const Batch& Scheduler::schedule(Index horizon) {
  roll_back();
  preempt();
  admit();
  if (options_.short_cache_blocks > 0) fit_cache_to_sequences();
  scheduled_.clear();
  own_rows_ = 0;
  options_.favors_latency ? schedule_by_time_budget(horizon) : schedule_by_token_budget(horizon);
  if (drafter_ != nullptr && horizon == kUnlimited && allows_drafts()) add_drafts();
  batch_.clear_rows();
  row_owners_.clear();
  run_sizes_.clear();
  for (const ScheduledRun& scheduled : scheduled_) add_run(scheduled);
  return batch_;
}

// Sequences that are decoding go first, so that a long prompt never stalls an answer.
void Scheduler::schedule_by_token_budget(Index horizon) {
  for (const bool decoding : {true, false}) {
    for (Sequence* sequence : running_) {
      const Index waiting = std::min(sequence->computable(), horizon) - sequence->table.tokens();
      if ((waiting == 1 || sequence->is_in_continuation()) == decoding)
        schedule_rows(*sequence, max_rows_for(*sequence, horizon));
    }
  }
}

void Scheduler::schedule_by_time_budget(Index horizon) {
  for (Sequence* sequence : running_) {
    if (sequence->is_decoding()) schedule_rows(*sequence, max_rows_for(*sequence, horizon));
  }
  std::vector<StepBudget::Stream> streams;
  streams.reserve(scheduled_.size());
  for (const ScheduledRun& scheduled : scheduled_)
    streams.push_back({size_of_run(*scheduled.sequence, scheduled.own_rows), scheduled.sequence->prompt_size});
  if (streams.empty() || steps_with_prompts_ < kMaxStepsWithPrompts) {
    StepBudget budget(step_times_, streams, std::ssize(sequences_) - std::ssize(streams));
    for (Sequence* prompt : order_prompts())
      schedule_rows(*prompt, budget.take(size_of_run(*prompt, max_rows_for(*prompt, horizon))));
  }
  steps_with_prompts_ = scheduled_.size() > streams.size() ? steps_with_prompts_ + 1 : 0;
}

// The running prompts, in the order in which this step serves them.
std::vector<Sequence*> Scheduler::order_prompts() {
  std::vector<Sequence*> prompts;
  std::ranges::remove_copy_if(running_, std::back_inserter(prompts), &Sequence::is_decoding);
  if (prompts.empty()) return prompts;
  Sequence& oldest = *prompts.front();
  std::ranges::sort(prompts.begin() + (is_overdue(oldest) ? 1 : 0), prompts.end(), {},
                    [](const Sequence* prompt) { return std::pair(prompt->uncomputed(), prompt->id); });
  oldest.times_overtaken = prompts.front() == &oldest ? 0 : oldest.times_overtaken + 1;
  return prompts;
}

// The most rows that the step could still give it.
Index Scheduler::max_rows_for(const Sequence& sequence, Index horizon) const {
  if (sequence.awaits_restore()) return 0;
  const Index free_rows = options_.max_num_batched_tokens - own_rows_;
  Index end = std::min(sequence.computable(), horizon);
  // Every continuation starts from the recurrent state after the prompt, which lasts only while each takes one step.
  if (cache_.state_bytes() > 0 && !sequence.is_sampled()) {
    if (!sequence.is_in_continuation()) {
      end = std::min(end, sequence.prompt_size);
    } else if (sequence.uncomputed() > free_rows && own_rows_ > 0) {
      return 0;
    }
  }
  return std::min({end - sequence.table.tokens(), free_rows, cache_.max_step_tokens(sequence.table)});
}

// Makes room in its table too.
void Scheduler::schedule_rows(Sequence& sequence, Index rows) {
  if (rows <= 0) return;
  cache_.grow(sequence.table, sequence.table.tokens() + rows);
  scheduled_.push_back({&sequence, rows});
  own_rows_ += rows;
}

void Scheduler::add_drafts() {
  const Index max_rows = std::min(kMaxSpeculativeRows, options_.max_num_batched_tokens) - own_rows_;
  std::vector<DraftSlot> slots;
  std::vector<ScheduledRun*> drafting;
  for (ScheduledRun& scheduled : scheduled_) {
    const Index max_tokens = std::min(max_draft_tokens(scheduled), max_rows);
    if (max_tokens <= 0) continue;
    // A block that a rejected draft leaves unused stays in the table, since the sequence will soon reach it.
    cache_.grow(scheduled.sequence->table, scheduled.sequence->next_event + max_tokens);
    slots.push_back({scheduled.sequence, max_tokens, cache_.state_bytes() > 0 ? scheduled.own_rows : 0});
    drafting.push_back(&scheduled);
  }
  if (slots.empty()) return;
  std::vector<std::vector<Token>> drafts = drafter_->propose(slots, own_rows_, max_rows);
  for (size_t i = 0; i < drafts.size(); ++i) drafting[i]->draft = std::move(drafts[i]);
}

Index Scheduler::max_draft_tokens(const ScheduledRun& scheduled) const {
  const Sequence& sequence = *scheduled.sequence;
  const Index first = sequence.table.tokens();
  const Index size = std::ssize(sequence.request.prompt);
  if (!sequence.is_sampled() || !sequence.has_answer_begun() || first + scheduled.own_rows < size) return 0;
  Index end = sequence.max_length - 1;
  // The prefix cache can save a recurrent state only where a step ends on a block's boundary.
  if (cache_.state_bytes() > 0 && options_.prefix_cache) end = std::min(end, round_up(first + 1, kBlockTokens));
  if (missing_blocks_of_running(kMaxSpeculativeRows) > cache_.available_blocks())
    end = std::min(end, std::ssize(sequence.table.blocks()) * kBlockTokens);
  return end - size;
}

Index Scheduler::drafted_rows() const {
  Index rows = 0;
  for (const ScheduledRun& scheduled : scheduled_) rows += std::ssize(scheduled.draft);
  return rows;
}

std::vector<VerifiedRun> Scheduler::verified_runs() const {
  std::vector<VerifiedRun> runs;
  for (const Batch::Run& run : batch_.runs) {
    const Sequence& sequence = owner_of(run.first_row);
    if (!sequence.has_failed && sequence.is_sampled())
      runs.push_back({sequence.id, run, sequence.request.prompt, accepted_rows(run, sequence)});
  }
  return runs;
}

Index Scheduler::commit() {
  Index accepted_drafts = 0;
  for (size_t i = 0; i < scheduled_.size(); ++i) {
    Sequence& sequence = *scheduled_[i].sequence;
    const Batch::Run& run = batch_.runs[i];
    const Index accepted = accepted_rows(run, sequence);
    accepted_drafts += std::max<Index>(accepted - scheduled_[i].own_rows, 0);
    // On a GPU a NaN may have reached any of its rows, so none goes into the prefix cache for other requests to find.
    if (sequence.has_failed) continue;
    // The new recurrent state includes the rejected tokens, so the next step recomputes the accepted ones.
    if (accepted == 0 || (accepted < run.rows && cache_.state_bytes() > 0)) continue;
    cache_.commit(sequence.table, std::span(sequence.request.prompt).first(run.first_position + accepted));
    cache_.advance_state(sequence.table);
  }
  return accepted_drafts;
}

// Drops what is left of the continuations that have ended.
void Scheduler::roll_back() {
  for (Sequence* sequence : running_) {
    if (!sequence->unchanged) continue;
    try {
      // It may keep fewer, and then they are computed again.
      std::ignore = cache_.truncate(sequence->table, *std::exchange(sequence->unchanged, std::nullopt));
    } catch (...) {
      stop(*sequence);
      throw;
    }
  }
}

Index Scheduler::missing_blocks_of_running(Index tokens_ahead) const {
  Index blocks = 0;
  for (const Sequence* sequence : running_) blocks += missing_blocks(*sequence, tokens_ahead);
  return blocks;
}

// With room to grow by a block, which also covers any draft.
bool Scheduler::is_short(const Sequence& sequence) const {
  return std::min(sequence.computable() + kBlockTokens, sequence.max_length) <= ceil_div(options_.context, 2);
}

void Scheduler::preempt() {
  for (Index i = std::ssize(running_) - 1; i >= 0 && !has_whole_context(); --i) {
    if (is_short(*running_[i])) continue;
    stop(*running_[i]);
    ++preemptions_;
  }
  while (missing_blocks_of_running(0) > cache_.available_blocks()) {
    stop(*running_.back());
    ++preemptions_;
  }
}

void Scheduler::fit_cache_to_sequences() {
  if (running_.size() == sequences_.size()) return;
  const bool is_whole = has_whole_context();
  const auto is_entry_short = [&](const auto& entry) { return is_short(entry.second); };
  if (is_whole ? !std::ranges::all_of(sequences_, is_entry_short) : !running_.empty()) return;
  for (; !running_.empty(); ++preemptions_) stop(*running_.back());
  cache_limits_ = is_whole ? options_.for_short_sequences() : options_;
  if (drafter_ != nullptr) drafter_->clear_caches();  // their blocks would leave holes in an arena
  cache_.resize(cache_limits_.cache_options(batch_.kv));
  admit();
}

void Scheduler::admit() {
  const auto sliding_parts_of = [&](const Sequence* sequence) {
    return std::min(parts_in_window(batch_.kv), ceil_div(sequence->max_length, kBlockTokens));
  };
  Index free_slots = cache_limits_.max_recurrent_seqs(batch_.kv) - std::ssize(running_);
  if (free_slots == 0) return;
  Index free_parts = cache_limits_.sliding_parts_to_hold(batch_.kv);
  for (const Sequence* sequence : running_) free_parts -= sliding_parts_of(sequence);
  for (Sequence* sequence : next_waiting(std::min(free_slots, std::ssize(sequences_)) + 1)) {
    if (sliding_parts_of(sequence) <= free_parts && admit_or_defer(*sequence)) {
      free_parts -= sliding_parts_of(sequence);
      if (--free_slots == 0) return;
      continue;
    }
    // Room is kept for a long prompt only once all older sequences have ended, since it would lie idle until then.
    const bool may_be_overtaken =
        is_overdue(*sequence) && !sequence->has_answer_begun() && sequence->id != sequences_.begin()->first;
    if (!may_be_overtaken) return;
  }
}

// The first of the sequences that are not running.
std::vector<Sequence*> Scheduler::next_waiting(Index count) {
  std::vector<Sequence*> waiting;
  for (auto& [id, sequence] : sequences_) {
    if (!sequence.running) waiting.push_back(&sequence);
    if (!options_.favors_latency && std::ssize(waiting) == count) break;
  }
  count = std::min(count, std::ssize(waiting));
  if (options_.favors_latency) std::ranges::partial_sort(waiting, waiting.begin() + count, {}, admission_order);
  waiting.resize(count);
  return waiting;
}

// Returns false if there are too few blocks for it.
bool Scheduler::admit_or_defer(Sequence& sequence) {
  if (!has_whole_context() && !is_short(sequence)) return false;
  const KvCache::Match match = cache_.find(sequence.cacheable_prefix(), sequence.request.adapters);
  sequence.uncached = uncached_tokens(sequence, match.tokens);
  if (waits_for_shared_prefix(sequence, match.tokens) || waits_for_shorter_prompts(sequence)) return true;
  // With room for all to grow by a block, so that no sequence is admitted only to be preempted.
  const Index needed =
      missing_blocks_of_running(kBlockTokens) + missing_blocks(sequence, kBlockTokens) - match.blocks_in_use;
  if (needed > cache_.available_blocks()) return false;
  start(sequence, match.tokens);
  return true;
}

void Scheduler::start(Sequence& sequence, Index cached) {
  try {
    cache_.reuse(sequence.table, sequence.cacheable_prefix(), sequence.request.adapters);
    running_.insert(std::ranges::upper_bound(running_, sequence.id, {}, &Sequence::id), &sequence);
  } catch (...) {
    cache_.release(sequence.table);
    throw;
  }
  sequence.running = true;
  sequence.times_overtaken = 0;
  if (cached >= sequence.restorable) sequence.restorable = 0;
  if (!sequence.reused) sequence.reused = cached;
  if (!options_.favors_latency) return;
  const auto oldest = std::ranges::find_if(sequences_, [](const auto& entry) { return !entry.second.is_decoding(); });
  if (oldest != sequences_.end() && !oldest->second.running) ++oldest->second.times_overtaken;
}

// A prompt that would get no rows yet takes no slot and no blocks, which a shorter one may still come for.
bool Scheduler::waits_for_shorter_prompts(const Sequence& sequence) const {
  if (!options_.favors_latency || sequence.has_answer_begun() || is_overdue(sequence)) return false;
  Index rows_ahead = 0;
  for (const Sequence* other : running_) {
    if (!other->is_decoding() && other->uncomputed() <= sequence.uncached) rows_ahead += other->uncomputed();
  }
  return rows_ahead >= options_.max_num_batched_tokens;
}

// Returns whether another sequence is computing enough of this one's prefix to be worth waiting for.
bool Scheduler::waits_for_shared_prefix(const Sequence& sequence, Index cached) {
  if (!options_.prefix_cache) return false;
  const Index unit = cache_.state_bytes() > 0 ? kBlockTokens : 1;  // in which tokens can be shared
  for (Sequence* other : running_) {
    if (other->request.adapters != sequence.request.adapters) continue;
    const Index common = common_prefix(other->request.prompt, sequence.cacheable_prefix()) / unit * unit;
    if (common < cached + kMinPrefixToWaitFor || other->table.tokens() >= common) continue;
    KvCache::request_checkpoint(other->table, common);
    return true;
  }
  return false;
}

void Scheduler::add_run(const ScheduledRun& scheduled) {
  Sequence& sequence = *scheduled.sequence;
  const Index first = sequence.table.tokens();
  const Index rows = scheduled.own_rows + std::ssize(scheduled.draft);
  const bool outputs_all = drafter_ != nullptr && drafter_->needs_hidden_states();
  batch_.runs.push_back(sequence.table.run(batch_.rows(), rows, first, sequence.request.adapters));
  run_sizes_.push_back(size_of_run(sequence, rows));
  for (Index i = 0; i < rows; ++i) {
    if (outputs_all || sequence.needs_logits_at(first + i)) batch_.output_rows.push_back(batch_.rows());
    batch_.tokens.push_back(i < scheduled.own_rows ? sequence.request.prompt[first + i]
                                                   : scheduled.draft[i - scheduled.own_rows]);
    batch_.positions.push_back(first + i);
    row_owners_.push_back(&sequence);
  }
}

}  // namespace tarn
