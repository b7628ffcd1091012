#include "models/tools/template_support.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "core/error.h"
#include "core/ordered_json.h"

namespace tarn::tools {
namespace {

// A text that no template has of its own.
constexpr const char* kSought = "zq7sought";

OrderedJson probe_message(const char* role, const char* content = "x") {
  return {{"role", role}, {"content", content}};
}

OrderedJson probe_calls(std::initializer_list<const char*> values, const char* id = "call00001") {
  OrderedJson message = probe_message("assistant", "");
  for (const char* value : values) {
    const OrderedJson function = {{"name", "f"}, {"arguments", {{"a", value}}}};
    message["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
  }
  return message;
}

OrderedJson probe_result(const char* content = "x", const char* id = "call00001") {
  return {{"role", "tool"}, {"content", content}, {"tool_call_id", id}, {"name", "f"}};
}

// Nothing if the template raises an error.
std::optional<std::string> try_render(const ChatTemplate& chat_template, std::vector<OrderedJson> messages,
                                      const char* tool_description) {
  OrderedJson variables = {{"messages", std::move(messages)}};
  if (tool_description != nullptr) {
    const OrderedJson parameters = OrderedJson::parse(
        R"({"type": "object", "properties": {"a": {"type": "string", "description": "x"}}, "required": ["a"]})");
    const OrderedJson function = {{"name", "f"}, {"description", tool_description}, {"parameters", parameters}};
    variables["tools"].push_back({{"type", "function"}, {"function", function}});
  }
  std::tm date{};
  date.tm_mday = 1;
  try {
    return chat_template.render(std::move(variables), date).text;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

TemplateSupport::TemplateSupport(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const auto keeps = [&](std::vector<OrderedJson> messages, const char* tool_description = nullptr) {
    return try_render(chat_template, std::move(messages), tool_description).value_or("").find(kSought) !=
           std::string::npos;
  };
  const OrderedJson user = probe_message("user");
  const OrderedJson assistant = probe_message("assistant");
  const OrderedJson call = probe_calls({"x"});

  const bool knows_tools = keeps({user}, kSought) || tokenizer.reasoning_tags().has_headers();
  format = knows_tools ? &recognize_format(chat_template.source(), tokenizer.reasoning_tags()) : &fallback_format();
  markers = format->control_tokens(tokenizer.vocabulary());

  first_system = keeps({probe_message("system", kSought), user});
  const std::vector with_later_system = {user, assistant, probe_message("system", kSought), user};
  later_system = keeps(with_later_system);
  drops_later_system = !later_system && keeps({user, assistant, probe_message("user", kSought)}) &&
                       try_render(chat_template, with_later_system, nullptr);
  repeated_roles = keeps({user, probe_message("user", kSought)});
  empty_answer = keeps({user, probe_message("assistant", ""), probe_message("user", kSought)});

  const bool is_native = format != &fallback_format();
  calls = is_native && keeps({user, probe_calls({kSought}), probe_result()}, "x");
  results = is_native && keeps({user, call, probe_result(kSought)}, "x");
  several_calls = keeps({user, probe_calls({"x", kSought}), probe_result(), probe_result()}, "x");
  any_id = keeps({user, probe_calls({"x"}, "call_1"), probe_result(kSought, "call_1")}, "x");
  user_after_result = keeps({user, call, probe_result(), probe_message("user", kSought)}, "x");

  OrderedJson with_text = call;
  with_text.update({{"content", "zq7text"}, {"reasoning_content", "x"}});
  const std::optional<std::string> text = try_render(chat_template, {user, with_text, probe_result(kSought)}, "x");
  text_with_calls = text && text->find("zq7text", text->find(kSought)) == std::string::npos;
}

}  // namespace tarn::tools
