#pragma once

#include <optional>

#include "models/runtime/speculative/proposer.h"

namespace tarn {

// Prompt lookup (n-gram) speculative decoding: it finds an earlier occurrence of the sequence's last few tokens, and
// proposes what followed there. The length of a draft follows the recent acceptance rate, down to none.
class NgramProposer final : public Proposer {
 public:
  std::span<const Token> propose(std::span<const Token> tokens, Index max_tokens) override;
  void observe(std::span<const Token> tokens) override;

 private:
  // The position of the token that is expected next. It is tracked even while nothing is proposed, which costs nothing
  // and lets the acceptance rate recover.
  std::optional<Index> source_;
  double acceptance_rate_ = 0.5;  // an exponential moving average
};

}  // namespace tarn
