#include "models/tools/argument_reader.h"

#include "core/strings.h"
#include "models/grammar/automaton.h"
#include "models/grammar/json_schema.h"
#include "models/grammar/schema_logic.h"
#include "models/io/common/json_file.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn::tools {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Within a JSON string.
std::string json_escaped(std::string_view text) {
  const std::string quoted = OrderedJson(text).dump();
  return quoted.substr(1, quoted.size() - 2);
}

std::string_view json_word(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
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

// The first schema that is given for a property, also by way of references and combinations.
const OrderedJson* find_property(const OrderedJson& root, const OrderedJson& schema, const std::string& name,
                                 int& steps) {
  if (member(schema, "properties").contains(name)) return &schema["properties"][name];
  if (--steps < 0) return nullptr;
  if (member(schema, "$ref").is_string())
    return find_property(root, grammar::resolve(root, schema["$ref"]), name, steps);
  for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
    for (const OrderedJson& branch : member(schema, keyword)) {
      if (const OrderedJson* found = find_property(root, branch, name, steps)) return found;
    }
  }
  if (const OrderedJson& patterns = member(schema, "patternProperties"); !patterns.empty()) return &patterns.front();
  return member(schema, "additionalProperties").is_object() ? &schema["additionalProperties"] : nullptr;
}

// `key` is JSON.
const OrderedJson& schema_of_argument(const Tool& tool, const std::string& key) {
  static const OrderedJson any = true;
  int steps = 100;
  try {
    const OrderedJson* found =
        find_property(tool.parameters, tool.parameters, OrderedJson::parse(key).get<std::string>(), steps);
    return found == nullptr ? any : *found;
  } catch (const Error&) {  // the grammar has no more than this for a reference that leads nowhere
    return any;
  }
}

// Whether a value without quotes is something other than a string. Where the schema allows both, as for 7 that may be
// a string or a number below 5, only its grammar can tell.
bool is_other_than_string(const Tool& tool, const OrderedJson& schema, std::string_view text) {
  if (text.find_first_of("{[-0123456789tfn") != 0 || contains(text, '\0') || !OrderedJson::accept(text)) return false;
  if (member(schema, "type").is_string()) return true;
  if (trim_right(text) != text) return false;
  try {
    // As a member of an object, so that it has the same rules as in the call.
    const OrderedJson object = {{"properties", {{"v", schema}}}};
    grammar::Grammar rules;
    const grammar::Rule root = grammar::json_schema_part(
        rules, tool.parameters, object, {.notation = grammar::Notation(), .is_lenient = true, .any_order = true});
    grammar::Automaton automaton(std::move(rules), root);
    grammar::Automaton::State state = grammar::Automaton::kStart;
    for (const char byte : fmt::format(R"({{"v":{}}})", text)) state = automaton.next(state, byte);
    return automaton.matches(state);
  } catch (const Error&) {  // and so the argument was not constrained
    return true;
  }
}

}  // namespace

Match ArgumentReader::read(std::string_view& text, std::string& json) {
  Match match = Match::kYes;
  while (match == Match::kYes && next_ != Next::kNothing) match = step(text, json);
  return match;
}

Match ArgumentReader::step(std::string_view& text, std::string& json) {
  if (next_ == Next::kString) return read_string(text, is_in_key_ ? key_ : json);
  if (next_ == Next::kBareValue) return read_bare_value(text, json);
  if (next_ == Next::kValue && has_bare_value()) {
    const bool is_string = member(schema_of_argument(*tool_, key_), "type") == "string";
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

Match ArgumentReader::read_bare_value(std::string_view& text, std::string& json) {
  bare_value_ += take_before(text, quote_);
  if (take_literal(text, quote_) != Match::kYes) return Match::kMaybe;
  const std::string value = std::exchange(bare_value_, {});
  const bool is_other = is_other_than_string(*tool_, schema_of_argument(*tool_, key_), json_word(value));
  json += is_other ? std::string(json_word(value)) : '"' + json_escaped(value) + '"';
  return go_on_to(Next::kAfterValue, Match::kYes);
}

}  // namespace tarn::tools
