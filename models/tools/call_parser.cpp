#include "models/tools/call_parser.h"

#include "core/strings.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn::tools {
namespace {

Match take_opening(std::string_view& text, const CallFormat& format) {
  Match best = Match::kNo;
  for (size_t i = 0; i < format.opens.size() && best != Match::kYes; ++i)
    best = std::max(best, take_literal(text, format.opens[i]));
  return best;
}

void release_text(std::string_view& text, size_t size, CallParser::Listener listener) {
  if (size > 0) listener(CallParser::Part::kText, text.substr(0, size));
  text.remove_prefix(size);
}

}  // namespace

void CallParser::push(std::string_view text, Listener listener) {
  held_ += text;
  std::string_view rest = held_;
  Match match = Match::kYes;
  while (match == Match::kYes) match = step(rest, listener);
  if (match == Match::kNo) next_ = Next::kNothing;
  held_.erase(0, match == Match::kNo ? held_.size() : held_.size() - rest.size());
}

// A call that is cut off before its arguments is dropped.
void CallParser::finish(Listener listener) {
  std::string_view rest = held_;
  if (std::exchange(next_, Next::kNothing) == Next::kText) release_text(rest, rest.size(), listener);
}

Match CallParser::step(std::string_view& text, Listener listener) {
  switch (next_) {
    case Next::kText: return read_text(text, listener);
    case Next::kFirstCall: {
      const Match match = read_block_opening(text, listener);
      if (match != Match::kNo) return match;
      // It is text after all. A marker begins with an ASCII character.
      release_text(text, text.size() - trim_left(text).size() + 1, listener);
      next_ = Next::kText;
      return Match::kYes;
    }
    case Next::kArguments: {
      std::string json;
      const Match match = arguments_->read(text, json);
      if (!json.empty()) listener(Part::kArguments, json);
      if (match == Match::kYes) next_ = Next::kAfterArguments;
      return match;
    }
    case Next::kAfterArguments: {
      const Match match = take_any(text, format().after_arguments);
      if (match == Match::kYes) next_ = Next::kNextCall;
      return match;
    }
    case Next::kNextCall: {
      const Match another = read_name(text, format().next_name, listener);
      if (another == Match::kYes) return another;
      const Match closes = take_any(text, format().closes);
      if (closes == Match::kYes) next_ = format().repeats ? Next::kNextBlock : Next::kNothing;
      return std::max(another, closes);
    }
    case Next::kNextBlock: return read_block_opening(text, listener);
    default: return Match::kNo;
  }
}

Match CallParser::read_text(std::string_view& text, Listener listener) {
  if (is_at_start_) {
    const Match match = begins_with_call(trim_left(text));
    is_at_start_ = match == Match::kMaybe;
    if (match == Match::kYes) next_ = Next::kFirstCall;
    if (match != Match::kNo) return match;
  }
  size_t found = std::string_view::npos;
  size_t possible = text.size();
  if (where_ != CallsBegin::kAtStart) {
    for (const std::string_view opens : format().opens) {
      found = std::min(found, text.find(opens));
      possible = std::min(possible, possible_start(text, opens));
    }
  }
  release_text(text, trim_right(text.substr(0, std::min(found, possible))).size(), listener);
  if (found == std::string_view::npos) return Match::kMaybe;
  next_ = Next::kFirstCall;
  return Match::kYes;
}

Match CallParser::begins_with_call(std::string_view text) const {
  std::string_view rest = text;
  Match best = take_opening(rest, format());
  for (const std::string& opening : format().bare_openings()) {
    if (const Match match = take_literal(rest = text, opening); match != Match::kYes) {
      best = std::max(best, match);
      continue;
    }
    for (const Tool& tool : tools_->tools) {
      std::string_view name = rest;
      best = std::max(best, take_literal(name, tool.name + '"'));
    }
  }
  return best;
}

Match CallParser::read_block_opening(std::string_view& text, Listener listener) {
  std::string_view rest = trim_left(text);
  Match match = take_opening(rest, format());
  if (match == Match::kYes || (match == Match::kNo && format().is_bare))
    match = read_name(rest, format().first_name, listener);
  if (match == Match::kYes) text = rest;
  return match;
}

Match CallParser::read_name(std::string_view& text, const Marker& before, Listener listener) {
  std::string_view rest = text;
  if (const Match match = take_any(rest, before); match != Match::kYes) return match;
  const size_t end = rest.find_first_not_of(kNameCharacters);
  if (end == std::string_view::npos) return Match::kMaybe;
  const auto tool = std::ranges::find(tools_->tools, rest.substr(0, end), &Tool::name);
  if (tool == tools_->tools.end()) return Match::kNo;
  rest.remove_prefix(end);
  if (const Match match = take_any(rest, format().after_name); match != Match::kYes) return match;
  listener(Part::kName, tool->name);
  arguments_.emplace(format().arguments, ArgumentTypes(json_arguments_.get(), *tool));
  next_ = Next::kArguments;
  text = rest;
  return Match::kYes;
}

}  // namespace tarn::tools
