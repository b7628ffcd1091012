#include <nlohmann/json.hpp>

#include "core/utf8.h"
#include "models/io/common/user_json.h"
#include "models/tools/answer_grammar.h"
#include "models/tools/call_parser.h"
#include "tests/fuzz/targets.h"

namespace tarn::fuzz {
namespace {

struct ParsedAnswer {
  std::string text;
  std::vector<std::pair<std::string, std::string>> calls;

  bool operator==(const ParsedAnswer&) const = default;
};

ParsedAnswer parse_answer(const std::shared_ptr<const tools::ToolSet>& tools, std::string_view answer, size_t step) {
  using Part = tools::CallParser::Part;
  ParsedAnswer parsed;
  const auto gather = [&](Part part, std::string_view text) {
    require(valid_utf8_prefix(text) == text.size(), "each part is UTF-8");
    if (part == Part::kText) parsed.text += text;
    if (part == Part::kName) parsed.calls.emplace_back(text, "");
    if (part == Part::kArguments) parsed.calls.back().second += text;
  };
  tools::CallParser parser(tools, tools::CallsBegin::kAnywhere);
  Utf8Stream characters;
  for (size_t at = 0; at < answer.size(); at += step) parser.push(characters.push(answer.substr(at, step)), gather);
  parser.push(characters.finish(), gather);
  parser.finish(gather);
  return parsed;
}

// The answer without the bytes that the grammar forbids, if that is a whole one.
std::optional<std::string> made_valid(const tools::ToolSet& tools, std::string_view answer) {
  using grammar::Automaton;
  grammar::Grammar rules;
  const grammar::Rule root = tools::answer_grammar(rules, tools, {}, kThinkTags);
  rules.mark_possible();
  Automaton automaton(std::move(rules), root);
  Automaton::State state = Automaton::kStart;
  std::string valid;
  for (const char byte : answer) {
    if (automaton.next(state, byte) == Automaton::kDead) continue;
    state = automaton.next(state, byte);
    valid += byte;
  }
  return automaton.matches(state) ? std::optional(valid) : std::nullopt;
}

}  // namespace

// A text whose length chooses the format, a tool's schema, and an answer.
void calls(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 3);
  const tools::CallFormat& format = tools::call_formats()[parts[0].size() % tools::call_formats().size()];
  const OrderedJson function = {{"name", "f"}, {"parameters", parse_user_json(parts[1])}};
  const ToolChoice choice = {ToolChoice::Mode::kRequired};
  const auto tools = std::make_shared<const tools::ToolSet>(
      format, tools::read_tools(OrderedJson::array({{{"type", "function"}, {"function", function}}}), choice), choice);

  const ParsedAnswer whole = parse_answer(tools, parts[2], parts[2].size());
  require(whole == parse_answer(tools, parts[2], 1), "the result does not depend on the split into tokens");
  for (size_t i = 0; i + 1 < whole.calls.size(); ++i)
    require(OrderedJson::accept(whole.calls[i].second), "a call that another follows has JSON");

  const std::optional<std::string> valid = made_valid(*tools, parts[2]);
  if (!valid) return;
  const ParsedAnswer parsed = parse_answer(tools, *valid, 3);
  require(parsed.text.empty() && !parsed.calls.empty(), "what the grammar takes for calls, the parser does too");
  for (const auto& [name, arguments] : parsed.calls) require(OrderedJson::accept(arguments), "each call has JSON");
}

}  // namespace tarn::fuzz
