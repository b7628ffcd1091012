#pragma once

#include <map>

#include "models/runtime/sequence_draft.h"

namespace tarn {

// Adaptive speculative decoding: chooses each step's draft tokens to maximize the expected tokens a second, from
// measured step times and calibrated acceptance rates. Proposers that cost nothing (n-gram lookup, the grammar) are
// asked at every step. One with weights (a draft model, MTP) is asked only if it is expected to beat them. Otherwise it
// is just probed, within a small share of the time, to see whether that has changed.
class Drafter {
 public:
  // `model_proposer` may be null.
  Drafter(const ModelRunner& target, StepClock clock, std::unique_ptr<Proposer> model_proposer);

  // The tokens for each slot, at most `max_rows` in all, in a step that has `rows` without them.
  std::vector<std::vector<Token>> propose(std::span<const DraftSlot> slots, Index rows, Index max_rows);

  // Of a forward pass and its sampling, which began at that time.
  void record_step(const Batch& batch, double start);

  // These go to every proposer.
  bool needs_hidden_states() const;
  void observe(Tensor hidden, std::span<const VerifiedRun> runs);
  void release(RequestId id);
  void trim();
  void clear_caches();
  Index kv_bytes() const;

 private:
  // A draft that is yet to be compared with the sequence. That is free, and so is done even if it was not verified.
  struct Proposal {
    Index position;
    std::vector<Token> tokens;
    std::vector<double> confidences;
  };

  // A proposer, and what is known of it. Times are in steps.
  struct Source {
    Source(std::unique_ptr<Proposer> source, const StepCosts& costs, bool is_timed);
    void score(const Sequence& sequence);

    std::unique_ptr<Proposer> proposer;
    Acceptance acceptance;
    std::map<RequestId, Proposal> proposals;
    RunningTime time_per_token;
    RunningTime time_per_backlog_token;
    double probe_budget;
  };

  struct Choices;

  double now() const { return clock_ ? clock_() : 0; }
  void ask_free(Source& source, std::span<const DraftSlot> slots, Choices& choices);
  void ask_costly(Source& source, std::span<const DraftSlot> slots, Choices& choices);
  Index prepare(Source& source, const DraftSlot& slot, const SpeedupModel& speedup, double speedup_to_beat);
  Index catch_up(Source& source, const Draft& draft, Index backlog);
  void time_proposal(Source& source, std::span<SequenceDraft> drafts);
  void update_time(RunningTime& time_per_token, double start, double other_time, Index tokens) const;

  const ModelRunner& target_;
  StepClock clock_;
  StepCosts costs_;
  std::vector<Source> sources_;  // the free ones first
};

}  // namespace tarn
