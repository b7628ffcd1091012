#pragma once

#include <utility>
#include <vector>

#include "models/service/completion.h"
#include "models/service/input_processor.h"

namespace tarn::chat {

// An answer so far, with all that it takes to go on as if it had never been cut. It may be empty.
class Reply {
 public:
  // With a text, it is one whose tokens are not known, as from a saved chat.
  explicit Reply(Index seed, ReasoningParser::Text text = {}) : seed_(seed), text_(std::move(text)) {}

  Index seed() const { return seed_; }
  const ReasoningParser::Text& text() const { return text_; }
  Index size() const { return std::ssize(tokens_); }
  bool is_empty() const { return tokens_.empty() && text_.reasoning.empty() && text_.answer.empty(); }
  bool is_complete() const { return is_complete_; }
  bool was_stopped_before_answer() const { return is_interrupted_ && text_.answer.empty(); }

  // For another model.
  void forget_tokens() { tokens_.clear(); }

  // Tokenizes the text, unless it has the tokens that were sampled after a prompt like this one. Those are better,
  // since a text has many tokenizations, and lacks any part of a character at its end.
  void follow(const Prompt& prompt, const Tokenizer& tokenizer, Tokenizer::Controls controls);

  // Puts the request in the state that it would have after sampling these tokens. The text loses any end that the
  // request holds back, and so will report. Throws if the request could not have sampled them.
  void resume(PreparedRequest& request);

  // What that request went on to write.
  void extend(const Completion& completion);

 private:
  Index seed_;
  ReasoningParser::Text text_;
  std::vector<Token> tokens_;
  bool starts_in_reasoning_ = false;  // which the prompt has opened
  bool is_complete_ = false;
  bool is_interrupted_ = false;
};

}  // namespace tarn::chat
