#include "models/runtime/drafter.h"

#include "models/runtime/speculative/grammar_proposer.h"
#include "models/runtime/speculative/ngram_proposer.h"

namespace tarn {
namespace {

// A token bucket for probes, in steps. A proposer that gives no speedup may spend this share of the time on them. While
// it gives one, its budget grows too, so that a few rejections do not stop it from being asked.
constexpr double kProbeShare = 0.015;
constexpr double kFirstProbeBudget = 0.5;
constexpr double kSavedPerPayingStep = 0.1;
constexpr double kMaxProbeBudget = 4;

// Without a clock a guess at a proposer's cost is never corrected, so it is capped, and any proposer gets to draft.
// With one it stands, because trying a large draft model costs a whole prefill.
constexpr double kMaxAssumedCost = 0.25;

// The most further tokens that a sequence is expected to have, over which catching up with it must pay.
constexpr Index kPaybackTokens = 512;

std::vector<Draft*> pointers_to(std::span<SequenceDraft> drafts) {
  std::vector<Draft*> pointers;
  for (SequenceDraft& draft : drafts) pointers.push_back(&draft);
  return pointers;
}

}  // namespace

// The best draft so far for each slot of one step.
struct Drafter::Choices {
  void offer(size_t slot, const SequenceDraft& draft, Source& source) {
    const std::span<const Token> added = draft.added();
    if (added.empty()) return;
    const Proposal& proposal = source.proposals[draft.id()] = {
        std::ssize(draft.tokens()) - std::ssize(added), {added.begin(), added.end()}, draft.confidences()};
    if (!tokens[slot].empty() && speedup.of(draft.chances()) <= speedup.of(chances[slot])) return;
    tokens[slot] = proposal.tokens;
    chances[slot] = draft.chances();
  }

  SpeedupModel speedup;
  std::vector<std::vector<Token>> tokens;
  std::vector<DraftChances> chances;
};

Drafter::Source::Source(std::unique_ptr<Proposer> source, const StepCosts& costs, bool is_timed)
    : proposer(std::move(source)),
      time_per_token(is_timed ? proposer->cost() : std::min(proposer->cost(), kMaxAssumedCost)),
      time_per_backlog_token(time_per_token.value() * costs.per_row()),
      probe_budget(kFirstProbeBudget) {}

void Drafter::Source::score(const Sequence& sequence) {
  const auto entry = proposals.extract(sequence.id);
  if (entry.empty()) return;
  const Proposal& proposal = entry.mapped();
  const std::span<const Token> sampled = std::span(sequence.request.prompt).subspan(proposal.position);
  for (size_t i = 0; i < std::min(sampled.size(), proposal.tokens.size()); ++i) {
    acceptance.record(proposal.confidences[i], proposal.tokens[i] == sampled[i]);
    if (proposal.tokens[i] != sampled[i]) break;
  }
}

Drafter::Drafter(const ModelRunner& target, StepClock clock, std::unique_ptr<Proposer> model_proposer)
    : target_(target), clock_(std::move(clock)) {
  const bool is_timed = clock_ != nullptr;
  sources_.emplace_back(std::make_unique<GrammarProposer>(), costs_, is_timed);
  sources_.emplace_back(std::make_unique<NgramProposer>(), costs_, is_timed);
  if (model_proposer) sources_.emplace_back(std::move(model_proposer), costs_, is_timed);
}

std::vector<std::vector<Token>> Drafter::propose(std::span<const DraftSlot> slots, Index rows, Index max_rows) {
  Choices choices = {SpeedupModel(costs_, rows, std::ssize(slots)), {}, {}};
  choices.tokens.resize(slots.size());
  choices.chances.resize(slots.size());
  if (clock_ && !costs_.has_unit()) return choices.tokens;
  for (Source& source : sources_) {
    for (const DraftSlot& slot : slots) source.score(*slot.sequence);
    if (source.proposer->cost() == 0) {
      ask_free(source, slots, choices);
    } else if (std::ssize(slots) <= max_rows) {
      ask_costly(source, slots, choices);
    }
  }
  const std::vector<Index> lengths = choices.speedup.best_lengths(choices.chances, max_rows);
  for (size_t i = 0; i < slots.size(); ++i) choices.tokens[i].resize(lengths[i]);
  return std::move(choices.tokens);
}

void Drafter::ask_free(Source& source, std::span<const DraftSlot> slots, Choices& choices) {
  const SequenceDraft::Prospects prospects = {choices.speedup, source.acceptance, 0};
  std::vector<SequenceDraft> drafts;
  drafts.reserve(slots.size());
  for (const DraftSlot& slot : slots) drafts.emplace_back(target_, slot, prospects);
  source.proposer->propose(pointers_to(drafts));
  for (size_t i = 0; i < slots.size(); ++i) choices.offer(i, drafts[i], source);
}

void Drafter::ask_costly(Source& source, std::span<const DraftSlot> slots, Choices& choices) {
  const SequenceDraft::Prospects prospects = {choices.speedup, source.acceptance, source.time_per_token.value()};
  std::vector<SequenceDraft> drafts;
  std::vector<size_t> slot_of_draft;
  source.probe_budget += kProbeShare;
  for (size_t i = 0; i < slots.size(); ++i) {
    DraftSlot slot = slots[i];
    slot.max_tokens = prepare(source, slot, choices.speedup, choices.speedup.of(choices.chances[i]));
    if (slot.max_tokens == 0) continue;
    drafts.emplace_back(target_, slot, prospects);
    slot_of_draft.push_back(i);
  }
  if (drafts.empty()) return;
  time_proposal(source, drafts);
  for (size_t i = 0; i < drafts.size(); ++i) choices.offer(slot_of_draft[i], drafts[i], source);
}

// Decides whether to use the proposer for this slot, and if so lets it catch up. Returns the most tokens to ask of it
// now, which is one for a probe.
Index Drafter::prepare(Source& source, const DraftSlot& slot, const SpeedupModel& speedup, double speedup_to_beat) {
  const double token_time = source.time_per_token.value();
  const double expected =
      speedup.if_extended({{}, slot.rows_lost_on_rejection}, slot.max_tokens, source.acceptance.rate(), token_time);
  if (speedup_to_beat > std::max(expected, 1.0)) return 0;

  const SequenceDraft draft(target_, slot, {speedup, source.acceptance, token_time});
  const auto time_for = [&](Index tokens) {
    return static_cast<double>(tokens) * source.time_per_backlog_token.value();
  };
  const Index backlog = source.proposer->backlog(draft);
  const Index tokens_left = std::min(slot.sequence->max_length - slot.sequence->next_event, kPaybackTokens);
  const bool pays = (1 - 1 / expected) * static_cast<double>(tokens_left) > time_for(backlog);
  if (!pays && source.probe_budget < time_for(backlog) + token_time) return 0;

  const Index left = backlog > kMaxSpeculativeRows ? catch_up(source, draft, backlog) : backlog;
  const bool is_ready = left <= kMaxSpeculativeRows;
  if (pays) {
    if (source.probe_budget < kMaxProbeBudget) source.probe_budget += kSavedPerPayingStep;
    return is_ready ? slot.max_tokens : 0;
  }
  source.probe_budget -= is_ready ? time_for(backlog) + token_time : time_for(backlog - left);
  return is_ready ? 1 : 0;
}

// Returns the backlog that is left.
Index Drafter::catch_up(Source& source, const Draft& draft, Index backlog) {
  const double start = now();
  source.proposer->catch_up(draft);
  const Index left = source.proposer->backlog(draft);
  update_time(source.time_per_backlog_token, start, 0, backlog - left);
  return left;
}

void Drafter::time_proposal(Source& source, std::span<SequenceDraft> drafts) {
  Index backlog = 0;  // beyond each sequence's last token
  for (const SequenceDraft& draft : drafts) backlog += std::max<Index>(source.proposer->backlog(draft) - 1, 0);
  const double start = now();
  source.proposer->propose(pointers_to(drafts));
  const Index passes = std::ranges::max_element(drafts, {}, &SequenceDraft::attempts)->attempts();
  update_time(source.time_per_token, start, static_cast<double>(backlog) * source.time_per_backlog_token.value(),
              passes);
}

// From work on this many tokens that began at `start`, of which `other_time` was for something else.
void Drafter::update_time(RunningTime& time_per_token, double start, double other_time, Index tokens) const {
  if (!clock_ || tokens == 0) return;
  time_per_token.record((costs_.in_steps(now() - start) - other_time) / static_cast<double>(tokens));
}

void Drafter::record_step(const Batch& batch, double start) {
  if (clock_ && batch.rows() <= kMaxSpeculativeRows && !batch.output_rows.empty())
    costs_.record(batch.rows(), now() - start);
}

bool Drafter::needs_hidden_states() const {
  return std::ranges::any_of(sources_, [](const Source& source) { return source.proposer->needs_hidden_states(); });
}

void Drafter::observe(Tensor hidden, std::span<const VerifiedRun> runs) {
  for (const Source& source : sources_) source.proposer->observe(hidden, runs);
}

void Drafter::release(RequestId id) {
  for (Source& source : sources_) {
    source.proposals.erase(id);
    source.proposer->release(id);
  }
}

void Drafter::clear_caches() {
  for (const Source& source : sources_) source.proposer->clear_cache();
}

void Drafter::trim() {
  for (const Source& source : sources_) source.proposer->trim();
}

Index Drafter::kv_bytes() const {
  Index bytes = 0;
  for (const Source& source : sources_) bytes += source.proposer->kv_bytes();
  return bytes;
}

}  // namespace tarn
