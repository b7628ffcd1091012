#pragma once

#include "models/text/chat/reasoning_parser.h"
#include "models/text/tokenizer/tokenizer.h"

namespace tarn {

// Incremental detokenization: turns an answer's tokens, as they come, into reasoning and text.
class OutputProcessor {
 public:
  // A turn in a chat is a text of its own, and so loses the space that SentencePiece puts before one.
  OutputProcessor(const Tokenizer& tokenizer, ReasoningParser parser, Tokenizer::Controls controls, bool is_chat_turn)
      : tokenizer_(tokenizer),
        parser_(std::move(parser)),
        controls_(controls),
        strips_space_(is_chat_turn && tokenizer.vocabulary().space_prefix.at_start) {}

  // Both return the text that has just become certain. An end token is no part of the text, and is not to be added.
  ReasoningParser::Text add(Token token);
  ReasoningParser::Text finish() { return parser_.finish(); }

  bool found_stop_string() const { return parser_.stopped(); }

 private:
  const Tokenizer& tokenizer_;
  ReasoningParser parser_;
  Tokenizer::Controls controls_;
  bool strips_space_;
};

}  // namespace tarn
