#pragma once

#include "models/runtime/engine.h"
#include "models/text/chat/reasoning_parser.h"
#include "models/text/tokenizer/tokenizer.h"

namespace tarn {

// One answer, gathered from its events.
class OutputProcessor {
 public:
  // A turn in a chat is a text of its own, and so loses the space that SentencePiece puts before one.
  OutputProcessor(const Tokenizer& tokenizer, ReasoningParser stream, Tokenizer::Controls controls, bool is_turn)
      : tokenizer_(tokenizer), stream_(std::move(stream)), controls_(controls), is_turn_(is_turn) {}

  // Both return the text that has just become certain. Once it has stopped(), the request is to be cancelled.
  ReasoningParser::Text add(const TokenEvent& event);
  ReasoningParser::Text finish() { return keep(stream_.finish()); }

  // Of its own accord, and so not for lack of room.
  bool stopped() const { return has_end_token() || finish_ == Finish::kComplete || stream_.stopped(); }
  bool has_end_token() const { return finish_ == Finish::kEndToken; }
  std::string_view finish_reason() const { return stopped() ? "stop" : "length"; }

  const ReasoningParser::Text& text() const { return text_; }
  const std::vector<Token>& ids() const { return ids_; }
  const std::vector<double>& logprobs() const { return logprobs_; }
  Index reused() const { return reused_; }

 private:
  std::string bytes_of(Token token) const;
  ReasoningParser::Text keep(ReasoningParser::Text more);

  const Tokenizer& tokenizer_;
  ReasoningParser stream_;
  Tokenizer::Controls controls_;
  bool is_turn_;
  Finish finish_ = Finish::kNotYet;
  ReasoningParser::Text text_;
  std::vector<Token> ids_;
  std::vector<double> logprobs_;
  Index reused_ = 0;
};

}  // namespace tarn
