#include "models/tools/call_format.h"

#include "core/strings.h"

namespace tarn::tools {
namespace {

using BareKeys = grammar::Notation::BareKeys;

constexpr std::string_view kFirstInList = R"(~[~{~"name": ")";
constexpr std::string_view kNextInList = R"(~, {~"name": ")";
constexpr std::string_view kBeforeArguments = R"(", "arguments": )";

// A template's format is the first whose signature it has.
// NOLINTNEXTLINE(readability-function-size): a table
std::vector<CallFormat> describe_call_formats() {
  return {
      {.name = "gpt-oss",
       .signature = {},  // its vocabulary tells it
       .opens = {"to=functions.", "<|channel|>commentary to=functions."},
       .first_name = {""},
       .after_name = {"<|channel|>commentary json<|message|>", "<|channel|>commentary <|constrain|>json<|message|>",
                      "<|channel|>commentary<|message|>", " <|constrain|>json<|message|>", "<|message|>"}},
      {.name = "Qwen3-Coder",
       .signature = {"<tool_call>", "<function=", "<parameter="},
       .opens = {"<tool_call>"},
       .first_name = {"\n<function="},
       .after_name = {">\n"},
       .arguments = {.opens = "",
                     .before_key = "<parameter=",
                     .after_key = ">\n",
                     .after_value = "\n</parameter>",
                     .separator = "",
                     .closes = "</function>",
                     .bare_keys = BareKeys::kOutermost},
       .closes = {"\n</tool_call>"},
       .repeats = true},
      {.name = "Hermes",
       .signature = {"<tool_call>", "\"arguments"},
       .opens = {"<tool_call>"},
       .first_name = {"\n{~\"name\": \""},
       .after_name = {kBeforeArguments},
       .after_arguments = {"~}"},
       .closes = {"\n</tool_call>"},
       .repeats = true},
      {.name = "Llama 3",
       .signature = {"<|start_header_id|>", "\"parameters\": "},
       .opens = {"<|python_tag|>"},
       .first_name = {R"(~{~"name": ")", R"(~{~"type": "function", "name": ")"},
       .after_name = {R"(", "parameters": )"},
       .after_arguments = {"~}"},
       .is_bare = true},
      {.name = "Mistral with [ARGS]",
       .signature = {"[TOOL_CALLS]", "[ARGS]"},
       .opens = {"[TOOL_CALLS]"},
       .first_name = {"~"},
       .after_name = {"[ARGS]", "[CALL_ID]*[ARGS]"},
       .repeats = true},
      {.name = "Mistral",
       .signature = {"[TOOL_CALLS]"},
       .opens = {"[TOOL_CALLS]"},
       .first_name = {kFirstInList},
       .after_name = {kBeforeArguments},
       .after_arguments = {"~}", R"(, "id": "*"~})"},
       .next_name = {kNextInList},
       .closes = {"~]"}},
      {.name = "Gemma 4",
       .signature = {"<|tool_call>", "<|\"|>"},
       .opens = {"<|tool_call>"},
       .first_name = {"call:"},
       .after_name = {""},
       .arguments = {.bare_keys = BareKeys::kAll, .raw_quote = "<|\"|>", .has_python_words = true},
       .closes = {"<tool_call|>"},
       .repeats = true},
      {.name = "LFM2",
       .signature = {"List of tools: "},
       .opens = {"<|tool_call_start|>"},
       .first_name = {"~[~"},
       .after_name = {""},
       .arguments = {.opens = "(",
                     .after_key = "=",
                     .closes = ")",
                     .bare_keys = BareKeys::kOutermost,
                     .has_single_quotes = true,
                     .has_python_words = true},
       .next_name = {"~, "},
       .closes = {"~]<|tool_call_end|>"}},
      {.name = "Granite 3",
       .signature = {"<|start_of_role|>", "<|tool_call|>"},
       .opens = {"<|tool_call|>", "<tool_call>"},  // 3.1 writes the second, or nothing
       .first_name = {kFirstInList},
       .after_name = {kBeforeArguments},
       .after_arguments = {"~}"},
       .next_name = {kNextInList},
       .closes = {"~]"},
       .is_bare = true},
      // SmolLM2 was trained on a list. Other models may leave its brackets out, as in Hermes's format.
      {.name = "fallback",
       .signature = {},
       .opens = {"<tool_call>"},
       .first_name = {kFirstInList, R"(~{~"name": ")"},
       .after_name = {kBeforeArguments},
       .after_arguments = {"~}"},
       .next_name = {kNextInList},
       .closes = {"~]~</tool_call>", "~</tool_call>"},
       .repeats = true},
  };
}

// The start of a JSON text, as a library would lay it out: with no white space, or with this indentation.
std::string laid_out(std::string_view spelling, size_t indent) {
  std::string text;
  size_t depth = 0;
  for (const char byte : spelling) {
    if (!contains(kAnySpace, byte)) text += byte;
    if (indent == 0) continue;
    if (contains("[{", byte)) ++depth;
    if (contains("[{,", byte)) text.append("\n").append(depth * indent, ' ');
    if (byte == ':') text += ' ';
  }
  return text;
}

}  // namespace

std::vector<std::string> CallFormat::bare_openings() const {
  std::vector<std::string> openings;
  if (!is_bare) return openings;
  for (const std::string_view spelling : first_name) {
    openings.push_back(written(spelling));
    for (const size_t indent : {0, 2, 4}) openings.push_back(laid_out(spelling, indent));
  }
  return openings;
}

std::vector<Token> CallFormat::control_tokens(const Vocabulary& vocabulary) const {
  std::string all(arguments.raw_quote);
  for (const Marker* marker : {&opens, &first_name, &after_name, &after_arguments, &next_name, &closes}) {
    for (const std::string_view spelling : *marker) all.append(" ").append(spelling);
  }
  all.append(arguments.before_key).append(arguments.after_value).append(arguments.closes);
  std::vector<Token> tokens;
  for (Token token = 0; vocabulary.has(token); ++token) {
    const Vocabulary::Piece& piece = vocabulary.pieces[token];
    if (piece.kind == Vocabulary::Kind::kControl && all.find(piece.text) != std::string::npos) tokens.push_back(token);
  }
  return tokens;
}

std::span<const CallFormat> call_formats() {
  static const std::vector<CallFormat> formats = describe_call_formats();
  return formats;
}

const CallFormat& fallback_format() { return call_formats().back(); }

const CallFormat& recognize_format(std::string_view template_source, const ReasoningTags& tags) {
  if (tags.has_headers()) return call_formats().front();
  const auto is_there = [&](std::string_view part) { return template_source.find(part) != std::string_view::npos; };
  return *std::ranges::find_if(call_formats().subspan(1), [&](const CallFormat& format) {
    return std::ranges::all_of(format.signature, is_there);
  });
}

}  // namespace tarn::tools
