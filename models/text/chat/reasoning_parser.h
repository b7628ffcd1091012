#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/utf8.h"
#include "models/text/tokenizer/tokenizer.h"

namespace tarn {

// The position of the longest suffix of `text` that is a prefix of `marker`; the text's size if there is none.
size_t possible_start(std::string_view text, std::string_view marker);

// A token's bytes. Some vocabularies have the tags as control tokens, which must show all the same.
std::string spelling_in_answer(const Tokenizer& tokenizer, Token token, Tokenizer::Controls controls);

// Turns a model's bytes, as they come, into valid UTF-8, with the reasoning apart and the answer cut at a stop string.
// It holds back whatever may yet turn out to be part of a character, a tag or a stop string.
class ReasoningParser {
 public:
  enum class Part { kUnknown, kReasoning, kAnswer, kToolCall };

  struct Text {
    std::string reasoning;
    std::string answer;
    std::string tool_call = {};  // with its header; see expect_tool_calls()
  };

  // From kUnknown, there is reasoning if the text opens with its tag. Stop strings do not apply to it.
  ReasoningParser(Part first, std::vector<std::string> stops, const ReasoningTags& tags = kThinkTags)
      : tags_(&tags), part_(first), trims_start_(first == Part::kReasoning), stops_(std::move(stops)) {}

  // Where messages have headers, one that names a recipient then begins a tool call, which is the rest of the text.
  void expect_tool_calls() { expects_tool_calls_ = tags_->has_headers(); }
  bool expects_tool_calls() const { return expects_tool_calls_; }

  Text push(std::string_view bytes) { return release(characters_.push(bytes), false); }
  Text finish() { return release(characters_.finish(), true); }

  bool stopped() const { return stop_.has_value(); }
  std::string stop_string() const { return stop_ ? stops_[*stop_] : ""; }
  bool is_reasoning() const { return part_ == Part::kReasoning; }

  // Whether the reasoning so far ends in part of a character, or in what may be the start of its closing tag.
  bool is_within_character_or_tag() const;

 private:
  Text release(std::string_view text, bool is_last);
  void decide(bool is_last);
  void read_header(bool is_last, Text& released);
  std::string take_reasoning(bool is_last);
  std::string take_answer(bool is_last);
  std::string take(size_t size);
  void trim_start();

  const ReasoningTags* tags_;
  Part part_;
  bool trims_start_;  // the white space around a tag belongs to neither part
  std::vector<std::string> stops_;
  Utf8Stream characters_;
  std::string held_;
  std::vector<Part> begun_;     // by a header
  std::optional<size_t> stop_;  // the one that was found
  bool expects_tool_calls_ = false;
};

}  // namespace tarn
