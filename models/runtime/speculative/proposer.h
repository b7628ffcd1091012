#pragma once

#include <span>

#include "core/tensor.h"
#include "models/grammar/matcher.h"
#include "ops/batch.h"

// Speculative decoding: a step computes draft tokens along with a sequence's last one. A draft token is accepted only
// if it is the very token that the model's own sampling chooses, so drafts change the speed and never the text.
namespace tarn {

using RequestId = Index;

// A step with draft tokens has at most this many rows. Beyond that it is compute-bound, and rows are no longer cheap.
inline constexpr Index kMaxSpeculativeRows = 16;

// The tokens that may follow one sequence, as a proposer adds them. It knows how the request samples, and when one more
// token is no longer worth its time.
class Draft {
 public:
  virtual ~Draft() = default;

  virtual RequestId id() const = 0;

  // The sequence's own tokens, and then those that have been added. It is valid until the next is added.
  virtual std::span<const Token> tokens() const = 0;

  // The request's grammar after tokens(), if it has one.
  virtual const grammar::GrammarMatcher* constraint() const { return nullptr; }

  // A token may be added only while this holds.
  virtual bool wants_more() const = 0;

  // `confidence` is a rough chance that the token is accepted, if those before it are. It is calibrated against the
  // outcomes. A token that the request's grammar does not allow ends the draft instead.
  virtual void add(Token token, double confidence) = 0;

  // Adds the token that the request would sample from these logits, with the random number of that position. They may
  // cover more or fewer tokens than the target's do. Logits that are not numbers end the draft instead.
  virtual void add_sampled(std::span<const float> logits) = 0;
};

// One sequence's rows in a step of the target model.
struct VerifiedRun {
  RequestId id;
  const Batch::Run& run;
  std::span<const Token> tokens;  // all of the sequence's, with those that this step has sampled
  Index accepted_rows;            // the first so many rows hold its own tokens, and the others rejected ones
};

// A source of draft tokens, for all the sequences of an engine. If a call throws, it must be possible to repeat it.
class Proposer {
 public:
  virtual ~Proposer() = default;

  // Adds tokens to each of these drafts while it wants more, or fewer. They start empty. A sequence's own tokens only
  // ever grow, but it may have taken any number of steps since its last draft.
  virtual void propose(std::span<Draft* const> drafts) = 0;

  // A first guess at the time of drafting a token, as a share of the target's step. One that says zero is asked at
  // every step; any other only while it pays.
  virtual double cost() const { return 0; }

  // The sequence's tokens that it has yet to compute. If they are more than kMaxSpeculativeRows, catch_up() is called
  // in place of propose(), and computes one chunk of them.
  virtual Index backlog(const Draft& /*draft*/) const { return 0; }
  virtual void catch_up(const Draft& /*draft*/) {}

  // If so, every row of a step is an output row, and observe() is called after each step.
  virtual bool needs_hidden_states() const { return false; }

  // `hidden` is what Decoder::forward returned: a row for each of the step's. Positions that came from the prefix
  // cache are never seen, and those that are computed again, after a preemption or a rollback, are seen again.
  virtual void observe(Tensor /*hidden*/, std::span<const VerifiedRun> /*runs*/) {}

  // The sequence has ended or was preempted. It may be one that the proposer has not seen.
  virtual void release(RequestId /*id*/) {}

  // Gives back the memory that holds nothing of use.
  virtual void trim() {}
  // Gives back all of its KV cache, once every sequence has been released.
  virtual void clear_cache() {}
  virtual Index kv_bytes() const { return 0; }
};

}  // namespace tarn
