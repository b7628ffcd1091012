#include "models/service/messages.h"

#include <array>

#include "core/error.h"
#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/text/chat/template_settings.h"

namespace tarn {
namespace {

constexpr auto kApiRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool", "function"});

// As the template has it. Few know "developer", and some have roles of their own.
std::string role_for_template(const std::string& role, std::string_view source) {
  if (role == "developer") return template_quotes(source, role) ? role : "system";
  const std::string lower = ascii_lower(role);
  return lower != role && !template_quotes(source, role) && template_quotes(source, lower) ? lower : role;
}

std::string join_text_parts(const OrderedJson& parts) {
  std::string text;
  for (const OrderedJson& part : parts) {
    const OrderedJson& type = member(part, "type");
    if (type != "text" || !member(part, "text").is_string()) {
      throw Error(fmt::format("a content part of type {:.40} is not supported", type.dump()), "give only text",
                  ErrorCode::kInvalidRequest);
    }
    text += (&part == &parts.front() ? "" : "\n") + part["text"].get<std::string>();
  }
  return text;
}

void parse_tool_arguments(OrderedJson& message) {
  if (member(message, "tool_calls").empty()) message.erase("tool_calls");
  if (!member(message, "tool_calls").is_array()) return;
  for (OrderedJson& call : message["tool_calls"]) {
    const OrderedJson& arguments = member(member(call, "function"), "arguments");
    if (arguments.is_string() && OrderedJson::accept(arguments.get<std::string>()))
      call["function"]["arguments"] = parse_user_json(arguments.get<std::string>());
  }
}

}  // namespace

void check_messages(const OrderedJson& messages) {
  constexpr std::string_view kExample = R"({"role": "user", "content": "Hello"})";
  if (!messages.is_array())
    throw Error("the messages are not a list", fmt::format("give one like [{}]", kExample), ErrorCode::kInvalidRequest);
  for (size_t i = 0; i < messages.size(); ++i) {
    const OrderedJson& content = member(messages[i], "content");
    const OrderedJson& role = member(messages[i], "role");
    if (role.is_string() && (content.is_string() || content.is_array() ||
                             (content.is_null() && ascii_lower(role.get<std::string>()) == "assistant")))
      continue;
    throw Error(fmt::format("message {} lacks a role or a text as its content", i + 1),
                fmt::format("write it like {}", kExample), ErrorCode::kInvalidRequest);
  }
}

OrderedJson plain_messages(OrderedJson messages) {
  check_messages(messages);
  for (OrderedJson& message : messages) {
    if (std::string role = ascii_lower(message["role"].get<std::string>()); contains(kApiRoles, role))
      message["role"] = std::move(role);
    if (member(message, "content").is_array()) message["content"] = join_text_parts(message["content"]);
  }
  return messages;
}

OrderedJson normalize_messages(OrderedJson messages, std::string_view template_source) {
  messages = plain_messages(std::move(messages));
  for (OrderedJson& message : messages) {
    message["role"] = role_for_template(message["role"].get<std::string>(), template_source);
    parse_tool_arguments(message);
  }
  return messages;
}

std::set<std::string> unknown_roles(const OrderedJson& messages, std::string_view template_source) {
  std::set<std::string> roles;
  for (const OrderedJson& message : messages) {
    const auto& role = message["role"].get_ref<const std::string&>();
    if (!contains(kApiRoles, role)) roles.insert(role);
  }
  std::erase_if(roles, [&](const std::string& role) { return template_quotes(template_source, role); });
  return roles;
}

bool ends_with_prefix(const OrderedJson& messages) {
  if (messages.empty()) return false;
  const OrderedJson& prefix = member(messages.back(), "prefix");
  if (prefix.is_null() || prefix.is_boolean()) return prefix == true;
  throw Error(fmt::format("the last message has the prefix {:.40}", prefix.dump()), "give true or false",
              ErrorCode::kInvalidRequest);
}

std::string take_last_answer(OrderedJson& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant") {
    throw Error("only a last message of the assistant's can be continued", "add one, or do not ask to continue",
                ErrorCode::kInvalidRequest);
  }
  if (messages.back().contains("tool_calls")) {
    throw Error("only a message without tool calls can be continued",
                "end the messages with the user's, or with the calls' results", ErrorCode::kInvalidRequest);
  }
  const OrderedJson content = messages.back()["content"];
  messages.erase(messages.size() - 1);
  return content.is_null() ? "" : content.get<std::string>();
}

OrderedJson make_message(std::string_view role, std::string_view content) {
  return {{"role", role}, {"content", content}};
}

OrderedJson assistant_message(const ReasoningParser::Text& text) {
  OrderedJson message = make_message("assistant", text.answer);
  if (!text.reasoning.empty()) message["reasoning_content"] = text.reasoning;
  return message;
}

}  // namespace tarn
