#pragma once

#include <span>

#include "core/basics.h"

namespace tarn {

// A step with draft tokens has at most this many rows. Beyond that it is compute-bound, and rows are no longer cheap.
inline constexpr Index kMaxSpeculativeRows = 8;

// Proposes the draft tokens of speculative decoding, for one sequence. A draft token is accepted only if it is the very
// token that the model's own sampling chooses, so a proposer changes the speed and never the text.
class Proposer {
 public:
  virtual ~Proposer() = default;

  // At most `max_tokens` that may follow `tokens`. They are valid until the next call, and while `tokens` is.
  virtual std::span<const Token> propose(std::span<const Token> tokens, Index max_tokens) = 0;

  // Is told of each token that is sampled, which `tokens` ends with.
  virtual void observe(std::span<const Token> tokens) = 0;
};

}  // namespace tarn
