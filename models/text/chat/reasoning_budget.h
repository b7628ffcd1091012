#pragma once

#include "models/text/chat/reasoning_parser.h"

namespace tarn {

// Budget forcing: once an answer's reasoning has used up a number of tokens, this forces the tokens that close it.
class ReasoningBudget {
 public:
  // `parser` is as the one that reads the answer, so that the two agree on what is reasoning.
  ReasoningBudget(const Tokenizer& tokenizer, ReasoningParser parser, Tokenizer::Controls controls, Index max_tokens);

  // The token that must come next, if any.
  std::optional<Token> forced_token() const;

  // It may be another than the forced one. Closing then starts again.
  void accept(Token token);

 private:
  bool is_due() const;

  const Tokenizer* tokenizer_;
  ReasoningParser parser_;
  Tokenizer::Controls controls_;
  std::vector<Token> closing_;
  Index tokens_left_;  // negative beyond the budget
  size_t closing_done_ = 0;
};

}  // namespace tarn
