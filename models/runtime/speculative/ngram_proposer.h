#pragma once

#include <optional>
#include <span>

#include "core/basics.h"

namespace tarn {

// A step with drafts has at most this many rows. Beyond that it is bound by arithmetic, and rows are no longer cheap.
inline constexpr Index kMaxSpeculativeRows = 8;

// Guesses how one sequence goes on, from what followed its last few tokens when they came before. A guess is only ever
// checked against the token that the model chooses, so it changes the speed and never the text.
class NgramProposer {
 public:
  // At most `most` tokens, and fewer the worse its guesses have been. They point into `tokens`.
  std::span<const Token> guess(std::span<const Token> tokens, Index most);

  // Is told of each token that is chosen, which `tokens` ends with.
  void learn(std::span<const Token> tokens);

 private:
  // Where the next token is expected to be found. It is followed even when no draft is made, which costs nothing and
  // shows when drafting would pay again.
  std::optional<Index> source_;
  double hit_rate_ = 0.5;
};

}  // namespace tarn
