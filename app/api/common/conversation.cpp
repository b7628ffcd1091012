#include "app/api/common/conversation.h"

#include "app/api/common/json_writer.h"
#include "core/strings.h"
#include "models/service/messages.h"

namespace tarn::api {

std::string text_of_content(const Field& content) {
  if (content.json().is_string()) return content.text();
  if (!content.json().is_array()) content.refuse("a string or a list of parts");
  std::string text;
  std::string_view separator;
  for (const Field& part : content.items()) text.append(std::exchange(separator, "\n")).append(text_of_part(part));
  return text;
}

std::string text_of_part(const Field& part) {
  const std::string& type = part["type"].text();
  if (type == "text" || type.ends_with("_text")) return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "tool_reference") return part["tool_name"].text();  // what Claude Code's search for tools has found
  part.fail(fmt::format("a content part of type {:.40} is not supported", part["type"].json().dump()),
            "give only text");
}

std::string read_role(const Field& role, std::initializer_list<std::string_view> roles) {
  const std::string lower = role.json().is_string() ? ascii_lower(role.text()) : "";
  return contains(roles, lower) ? lower : role.one_of(roles);
}

void Conversation::add_text(std::string_view role, std::string_view text) {
  append_paragraph(message_of(role)["content"], text);
}

void Conversation::add_reasoning(std::string_view text) {
  if (!text.empty()) append_paragraph(message_of("assistant")["reasoning_content"], text);
}

void Conversation::add_tool_call(std::string_view id, std::string_view name, std::string_view arguments) {
  message_of("assistant")["tool_calls"].push_back(object_of(
      {{"id", id}, {"type", "function"}, {"function", object_of({{"name", name}, {"arguments", arguments}})}}));
}

void Conversation::add_tool_result(std::string_view id, std::string_view text) {
  messages_.push_back(object_of({{"role", "tool"}, {"tool_call_id", id}, {"content", text}}));
}

ChatInput Conversation::finish(const Field& source, const CallContext& context) {
  if (messages_.empty()) source.fail("it is missing or empty", "give it a user's message");
  return {std::move(messages_), context.defaults.system_prompt};
}

OrderedJson& Conversation::message_of(std::string_view role) {
  if (messages_.empty() || messages_.back()["role"].get_ref<std::string&>() != role)
    messages_.push_back(make_message(role, ""));
  return messages_.back();
}

void add_tool(ChatInput& chat, std::string_view name, const Field& tool, const Field& parameters) {
  OrderedJson function = object_of({{"name", name}});
  if (tool["description"].is_given()) function["description"] = tool["description"].text();
  if (parameters.is_given()) function["parameters"] = parameters.object();
  if (tool["strict"].flag_or(false)) function["strict"] = true;
  chat.tools.push_back(object_of({{"type", "function"}, {"function", std::move(function)}}));
}

void report_left_out(std::string_view list, std::string_view type, const CallContext& context) {
  context.on_unknown_field(fmt::format("{}[type={:.40}]", list, type));
}

ToolChoice::Mode read_tool_mode(const Field& mode) {
  using enum ToolChoice::Mode;
  const std::string& word = mode.one_of({"auto", "none", "required"});
  if (word == "none") return kNone;
  return word == "auto" ? kAuto : kRequired;
}

ToolChoice choice_among(std::vector<std::string> names, const Field& mode) {
  const ToolChoice::Mode asked = read_tool_mode(mode);
  if (!names.empty()) return {asked, std::move(names)};
  if (asked == ToolChoice::Mode::kRequired)
    mode.fail("it asks for a call, but no function is among the allowed tools", "allow one, or give auto");
  return {ToolChoice::Mode::kNone};
}

}  // namespace tarn::api
