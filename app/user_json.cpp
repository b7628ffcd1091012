#include "app/user_json.h"

#include "core/error.h"
#include "core/strings.h"

namespace tarn {
namespace {

std::string place_in(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  std::string column = fmt::format("column {}", before.size() - (before.rfind('\n') + 1) + 1);
  if (!contains(text, '\n')) return column;
  return fmt::format("line {}, {}", std::ranges::count(before, '\n') + 1, column);
}

std::string join_text_parts(const JsonOutput& parts) {
  std::string text;
  for (const JsonOutput& part : parts) {
    const JsonOutput& type = member(part, "type");
    if (type != "text" || !member(part, "text").is_string())
      throw Error(fmt::format("a content part of type {:.40} is not supported", type.dump()), "give only text");
    text += (&part == &parts.front() ? "" : "\n") + part["text"].get<std::string>();
  }
  return text;
}

}  // namespace

JsonOutput parse_user_json(std::string_view text) {
  if (trim(text).empty()) throw Error("it is empty", "give some JSON");
  constexpr Index kMaxKeys = 1 << 16;  // to keep their order takes quadratic time
  if (const std::optional<JsonExcess> excess = find_excess(text, kMaxKeys))
    throw Error(fmt::format("the JSON {} at {}", excess->what, place_in(text, excess->at)), "simplify it");
  try {
    return JsonOutput::parse(text);
  } catch (const JsonOutput::parse_error& error) {
    if (error.byte > text.size()) throw Error("the JSON is truncated", "complete it");
    throw Error(fmt::format("not valid JSON in UTF-8 at {}", place_in(text, std::max<size_t>(error.byte, 1) - 1)),
                "correct it");
  } catch (const JsonOutput::out_of_range&) {
    throw Error("a number in the JSON is out of range", "correct it");
  }
}

JsonOutput read_user_json(const std::string& path) {
  const std::string text = read_text_file(path);
  return at_place(path, [&] { return parse_user_json(text); });
}

void check_messages(const JsonOutput& messages) {
  constexpr std::string_view kExample = R"({"role": "user", "content": "Hello"})";
  if (!messages.is_array()) throw Error("the messages are not a list", fmt::format("give one like [{}]", kExample));
  for (size_t i = 0; i < messages.size(); ++i) {
    const JsonOutput& content = member(messages[i], "content");
    const JsonOutput& role = member(messages[i], "role");
    if (role.is_string() && (content.is_string() || content.is_array() || (content.is_null() && role == "assistant")))
      continue;
    throw Error(fmt::format("message {} lacks a role or a text as its content", i + 1),
                fmt::format("write it like {}", kExample));
  }
}

JsonOutput plain_messages(JsonOutput messages) {
  check_messages(messages);
  for (JsonOutput& message : messages) {
    if (member(message, "content").is_array()) message["content"] = join_text_parts(message["content"]);
  }
  return messages;
}

}  // namespace tarn
