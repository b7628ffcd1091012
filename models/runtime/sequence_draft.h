#pragma once

#include "models/runtime/model_runner.h"
#include "models/runtime/sequence.h"
#include "models/runtime/speculative/acceptance.h"
#include "models/runtime/speculative/speedup.h"

namespace tarn {

// A sequence that may get draft tokens in the next step.
struct DraftSlot {
  Sequence* sequence;
  Index max_tokens;
  Index rows_lost_on_rejection;  // see DraftChances
};

// One proposer's draft for one sequence, in one step.
class SequenceDraft final : public Draft {
 public:
  // What decides whether a token is worth drafting.
  struct Prospects {
    const SpeedupModel& speedup;
    const Acceptance& acceptance;
    double time_per_token;  // in steps
  };

  // It always wants a first token.
  SequenceDraft(const ModelRunner& target, const DraftSlot& slot, const Prospects& prospects);

  RequestId id() const override { return sequence_.id; }
  std::span<const Token> tokens() const override { return tokens_.empty() ? sequence_.request.prompt : tokens_; }
  const grammar::GrammarMatcher* constraint() const override { return constraint_ ? &*constraint_ : nullptr; }
  bool wants_more() const override { return wants_more_; }
  void add(Token token, double confidence) override;
  void add_sampled(std::span<const float> logits) override;

  std::span<const Token> added() const { return tokens().last(confidences_.size()); }
  const std::vector<double>& confidences() const { return confidences_; }
  const DraftChances& chances() const { return chances_; }
  Index attempts() const { return attempts_; }  // the tokens added, and one that ended the draft

 private:
  bool is_another_token_worthwhile() const;
  void end();

  const ModelRunner& target_;
  const Sequence& sequence_;
  Index max_tokens_;
  Prospects prospects_;
  std::vector<Token> tokens_;  // empty until one is added
  std::optional<grammar::GrammarMatcher> constraint_;
  std::vector<double> confidences_;
  DraftChances chances_;
  Index attempts_ = 0;
  bool wants_more_ = true;
};

// The most scratch that SequenceDraft::add_sampled takes, for a target with this vocabulary.
Index draft_sampling_scratch_bytes(Index vocab_size);

}  // namespace tarn
