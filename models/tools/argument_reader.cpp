#include "models/tools/argument_reader.h"

#include "core/strings.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn::tools {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Within a JSON string.
std::string json_escaped(std::string_view text) {
  const std::string quoted = OrderedJson(text).dump();
  return quoted.substr(1, quoted.size() - 2);
}

// Removes the text before the marker, or before what may become it.
std::string_view take_before(std::string_view& text, std::string_view marker) {
  const std::string_view before = text.substr(0, std::min(text.find(marker), possible_start(text, marker)));
  text.remove_prefix(before.size());
  return before;
}

// One of JSON's escapes, or of the two that Python adds.
Match take_escape(std::string_view& text, std::string& json) {
  size_t length = text.starts_with("\\u") ? 6 : text.starts_with("\\x") ? 4 : 2;
  if (text.size() < length) return Match::kMaybe;
  const bool begins_pair = length == 6 && contains("dD", text[2]) && contains("89abAB", text[3]);
  if (begins_pair) length = 12;
  if (text.size() < length) return Match::kMaybe;
  const std::string escape = text[1] == '\''  ? "'"
                             : text[1] == 'x' ? "\\u00" + std::string(text.substr(2, 2))
                                              : std::string(text.substr(0, length));
  if (!OrderedJson::accept('"' + escape + '"')) return Match::kNo;
  json += escape;
  text.remove_prefix(length);
  return Match::kYes;
}

}  // namespace

Match ArgumentReader::read(std::string_view& text, std::string& json) {
  Match match = Match::kYes;
  while (match == Match::kYes && next_ != Next::kNothing) {
    std::string piece;
    match = step(text, piece);
    types_.add_json(piece);
  }
  json += types_.take(/*is_last=*/match != Match::kMaybe);
  return match;
}

Match ArgumentReader::step(std::string_view& text, std::string& json) {
  if (next_ == Next::kString) return read_string(text, is_in_key_ ? key_ : json);
  if (next_ == Next::kBareValue) return read_bare_value(text);
  if (next_ == Next::kValue && has_bare_value()) {
    const bool is_string = types_.needs_string(key_);
    if (is_string) json += '"';
    quote_ = notation_->after_value;
    return go_on_to(is_string ? Next::kString : Next::kBareValue, Match::kYes);
  }
  text = trim_left(text);
  if (text.empty()) return Match::kMaybe;
  switch (next_) {
    case Next::kOpening:
      if (const Match match = take_literal(text, notation_->opens); match != Match::kYes) return match;
      json += '{';
      brackets_ = "}";
      return go_on_to(Next::kFirst, Match::kYes);
    case Next::kMember: return go_on_to(Next::kKey, take_literal(text, is_outermost() ? notation_->before_key : ""));
    case Next::kKey: return read_key(text);
    case Next::kAfterKey:
      if (const Match match = take_literal(text, after_key()); match != Match::kYes) return match;
      json += key_ + ':';
      return go_on_to(Next::kValue, Match::kYes);
    case Next::kValue: return read_value(text, json);
    default: return read_separator_or_end(text, json);
  }
}

Match ArgumentReader::go_on_to(Next next, Match match) {
  if (match == Match::kYes) next_ = next;
  return match;
}

Match ArgumentReader::read_separator_or_end(std::string_view& text, std::string& json) {
  const char bracket = brackets_.back();
  const Match ends = take_literal(text, is_outermost() ? notation_->closes : std::string_view(&bracket, 1));
  if (ends == Match::kYes) {
    json += bracket;
    brackets_.pop_back();
  }
  if (ends != Match::kNo) return go_on_to(brackets_.empty() ? Next::kNothing : Next::kAfterValue, ends);
  if (next_ == Next::kAfterValue) {
    const Match match = take_literal(text, is_outermost() ? notation_->separator : ",");
    if (match != Match::kYes) return match;
    json += ',';
  }
  return go_on_to(bracket == '}' ? Next::kMember : Next::kValue, Match::kYes);
}

Match ArgumentReader::read_key(std::string_view& text) {
  const Match quoted = open_string(text);
  key_ = "\"";
  is_in_key_ = quoted == Match::kYes;
  if (quoted != Match::kNo || !notation_->has_bare_keys(is_outermost())) return quoted;
  const size_t end = text.find(after_key());
  if (end == kNowhere) return Match::kMaybe;
  key_ += json_escaped(text.substr(0, end)) + '"';
  text.remove_prefix(end);
  return go_on_to(Next::kAfterKey, Match::kYes);
}

Match ArgumentReader::read_value(std::string_view& text, std::string& json) {
  if (text[0] == '{' || text[0] == '[') {
    json += text[0];
    brackets_ += text[0] == '{' ? '}' : ']';
    text.remove_prefix(1);
    return go_on_to(Next::kFirst, Match::kYes);
  }
  if (const Match quoted = open_string(text); quoted != Match::kNo) {
    if (quoted == Match::kYes) json += '"';
    return quoted;
  }
  const size_t end = text.find_first_not_of("+-.0123456789EFNTaeflnorstu");
  if (end == kNowhere) return Match::kMaybe;
  const std::string_view word = json_word(text.substr(0, end));
  if (!OrderedJson::accept(word)) return Match::kNo;
  json += word;
  text.remove_prefix(end);
  return go_on_to(Next::kAfterValue, Match::kYes);
}

Match ArgumentReader::open_string(std::string_view& text) {
  quote_ = notation_->has_single_quotes && text[0] == '\'' ? "'" : "\"";
  if (!notation_->raw_quote.empty()) quote_ = notation_->raw_quote;
  return go_on_to(Next::kString, take_literal(text, quote_));
}

Match ArgumentReader::read_string(std::string_view& text, std::string& json) {
  const bool has_escapes = quote_.size() == 1;
  if (has_escapes) {
    const std::string_view plain = text.substr(0, text.find_first_of(std::string{quote_[0], '\\'}));
    json += json_escaped(plain);
    text.remove_prefix(plain.size());
    if (text.starts_with('\\')) return take_escape(text, json);
  } else {
    json += json_escaped(take_before(text, quote_));
  }
  if (take_literal(text, quote_) != Match::kYes) return Match::kMaybe;
  json += '"';
  return go_on_to(std::exchange(is_in_key_, false) ? Next::kAfterKey : Next::kAfterValue, Match::kYes);
}

Match ArgumentReader::read_bare_value(std::string_view& text) {
  bare_value_ += take_before(text, quote_);
  if (take_literal(text, quote_) != Match::kYes) return Match::kMaybe;
  types_.add_bare_value(key_, std::exchange(bare_value_, {}));
  return go_on_to(Next::kAfterValue, Match::kYes);
}

}  // namespace tarn::tools
