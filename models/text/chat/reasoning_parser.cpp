#include "models/text/chat/reasoning_parser.h"

#include "core/strings.h"

namespace tarn {

size_t possible_start(std::string_view text, std::string_view marker) {
  size_t at = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(at))) ++at;
  return at;
}

std::string spelling_in_answer(const Tokenizer& tokenizer, Token token, Tokenizer::Controls controls) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const bool is_tag =
      vocabulary.has(token) && contains(tokenizer.reasoning_tags().tokens, vocabulary.pieces[token].text);
  return tokenizer.piece(token, is_tag ? Tokenizer::Controls::kAsTokens : controls);
}

bool ReasoningParser::is_within_character_or_tag() const {
  const bool is_within_character = !Utf8Stream(characters_).finish().empty();
  return is_within_character || possible_start(held_, tags_->closes) < held_.size();
}

ReasoningParser::Text ReasoningParser::release(std::string_view text, bool is_last) {
  if (stopped()) return {};
  held_ += text;
  Text released;
  // Until a round takes nothing, since with headers one part may follow another any number of times.
  for (size_t before = held_.size() + 1; held_.size() < before && !stopped();) {
    before = held_.size();
    if (part_ == Part::kUnknown) tags_->has_headers() ? read_header(is_last, released) : decide(is_last);
    if (part_ == Part::kReasoning) released.reasoning += take_reasoning(is_last);
    if (part_ == Part::kAnswer) released.answer += take_answer(is_last);
    if (part_ == Part::kToolCall) released.tool_call += take(held_.size());
  }
  return released;
}

void ReasoningParser::decide(bool is_last) {
  const std::string_view start = trim_left(held_);
  if (start.starts_with(tags_->opens)) {
    take(held_.size() - start.size() + tags_->opens.size());
    part_ = Part::kReasoning;
    trims_start_ = true;
  } else if (is_last || !tags_->opens.starts_with(start)) {
    part_ = Part::kAnswer;
  }
}

// A header that is cut short belongs to neither part.
void ReasoningParser::read_header(bool is_last, Text& released) {
  constexpr std::string_view kTagOpens = "<|";
  constexpr std::string_view kRecipientOpens = "to=";
  const std::string_view start = trim_left(held_);
  const std::string_view opens = expects_tool_calls_ && !start.starts_with('<') ? kRecipientOpens : kTagOpens;
  if (!start.starts_with(opens)) {
    if (is_last || !opens.starts_with(start)) part_ = Part::kAnswer;
  } else if (const size_t end = held_.find(tags_->header_closes); end != std::string::npos) {
    if (expects_tool_calls_ && held_.find(kRecipientOpens) < end) {
      if (held_.starts_with(tags_->next_message_opens)) take(tags_->next_message_opens.size());
      part_ = Part::kToolCall;
      return;
    }
    const std::string header = take(end + tags_->header_closes.size());
    const std::string_view channel = tags_->opens.substr(0, tags_->opens.size() - tags_->header_closes.size());
    part_ = header.find(channel) == std::string::npos ? Part::kAnswer : Part::kReasoning;
    if (contains(begun_, part_)) (part_ == Part::kAnswer ? released.answer : released.reasoning) += "\n\n";
    begun_.push_back(part_);
    trims_start_ = true;
  }
}

std::string ReasoningParser::take_reasoning(bool is_last) {
  trim_start();
  const size_t tag = held_.find(tags_->closes);
  const size_t end = tag != std::string::npos || is_last ? tag : possible_start(held_, tags_->closes);
  std::string reasoning = take(trim_right(std::string_view(held_).substr(0, end)).size());
  if (tag != std::string::npos) {
    take(tag - reasoning.size() + tags_->closes.size());
    part_ = tags_->has_headers() ? Part::kUnknown : Part::kAnswer;
    trims_start_ = true;
  }
  return reasoning;
}

std::string ReasoningParser::take_answer(bool is_last) {
  trim_start();
  // Stop strings apply only before the tag that ends this message, or what may become it.
  const size_t tag = tags_->has_headers() ? held_.find(tags_->closes) : std::string::npos;
  const bool is_whole = is_last || tag != std::string::npos;
  const size_t end = tags_->has_headers() && !is_whole ? possible_start(held_, tags_->closes) : tag;
  const std::string_view text = std::string_view(held_).substr(0, end);
  size_t stop = std::string::npos;
  size_t safe = text.size();
  for (size_t i = 0; i < stops_.size(); ++i) {
    if (const size_t at = text.find(stops_[i]); at < stop) {
      stop = at;
      stop_ = i;
    }
    if (!is_whole) safe = std::min(safe, possible_start(text, stops_[i]));
  }
  std::string answer = take(stopped() ? stop : safe);
  if (tag != std::string::npos && !stopped()) {
    take(tags_->closes.size());
    part_ = Part::kUnknown;
  }
  return answer;
}

std::string ReasoningParser::take(size_t size) {
  std::string start = held_.substr(0, size);
  held_.erase(0, size);
  return start;
}

void ReasoningParser::trim_start() {
  if (!trims_start_) return;
  take(held_.size() - trim_left(held_).size());
  trims_start_ = held_.empty();
}

}  // namespace tarn
