#pragma once

#include "models/service/events.h"
#include "models/text/chat/reasoning_parser.h"
#include "models/text/tokenizer/tokenizer.h"
#include "models/tools/call_parser.h"

namespace tarn {

// Incremental detokenization: turns an answer's tokens, as they come, into reasoning, text and tool calls.
class OutputProcessor {
 public:
  using Listener = FunctionRef<void(Event)>;

  // A turn in a chat is a text of its own, and so loses the space that SentencePiece puts before one.
  OutputProcessor(const Tokenizer& tokenizer, ReasoningParser parser, Tokenizer::Controls controls, bool begins_turn)
      : tokenizer_(tokenizer),
        parser_(std::move(parser)),
        controls_(controls),
        strips_space_(begins_turn && tokenizer.vocabulary().space_prefix.at_start) {}

  // `markers` are the control tokens that calls are spelled with, and must outlive it. The stop strings go here and not
  // to the ReasoningParser, so that they end only text.
  void expect_tool_calls(tools::CallParser parser, std::span<const Token> markers, std::vector<std::string> stops);

  // Both report what has just become certain. An end token is no part of the text, and is not to be added.
  void add(Token token, Listener listener);
  void finish(Listener listener);

  bool found_stop_string() const { return stop_finder().stopped(); }
  std::string stop_string() const { return stop_finder().stop_string(); }

 private:
  struct Calls {
    tools::CallParser parser;
    std::span<const Token> markers;
    ReasoningParser text;  // finds the stop strings
  };

  void report(ReasoningParser::Text text, bool is_last, Listener listener);
  void report(tools::CallParser::Part part, std::string_view text, Listener listener);
  const ReasoningParser& stop_finder() const { return calls_ ? calls_->text : parser_; }

  const Tokenizer& tokenizer_;
  ReasoningParser parser_;
  Tokenizer::Controls controls_;
  bool strips_space_;
  std::optional<Calls> calls_;
};

}  // namespace tarn
