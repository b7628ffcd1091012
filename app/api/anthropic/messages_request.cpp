#include "app/api/anthropic/messages_request.h"

#include "app/api/common/conversation.h"
#include "app/api/common/model_exchange.h"

namespace tarn::api {
namespace {

constexpr auto kMessagesFields = std::to_array<std::string_view>(
    {"messages", "system", "stop_sequences", "thinking", "output_config", "output_format", "tools", "tool_choice",
     // These change no answer.
     "cache_control", "context_management", "diagnostics", "inference_geo", "speed"});

constexpr auto kUnsupportedInMessages =
    std::to_array<UnsupportedField>({{"container"}, {"mcp_servers", "give their tools in tools"}});

void add_system_prompt(const Field& system, Conversation& conversation) {
  if (system.json().is_string() && system.text().empty()) return;
  if (system.json().is_string()) return conversation.add_text("system", system.text());
  for (const Field& block : system.items()) {
    // Claude Code's first block is meant for Anthropic's servers. It varies, and would defeat the prefix cache.
    const std::string text = text_of_part(block);
    if (!text.starts_with("x-anthropic-billing-header:")) conversation.add_text("system", text);
  }
}

void add_block(const std::string& role, const Field& block, const CallContext& context, Conversation& conversation) {
  const std::string& type = block["type"].text();
  if (type == "thinking") {
    conversation.add_reasoning(block["thinking"].text());
  } else if (type == "tool_use") {
    conversation.add_tool_call(block["id"].text(), block["name"].text(), block["input"].object().dump());
  } else if (type == "tool_result") {
    // No template has a flag for a failure.
    std::string text = block["is_error"].flag_or(false) ? "Error: " : "";
    if (block["content"].is_given()) text += text_of_content(block["content"]);
    conversation.add_tool_result(block["tool_use_id"].text(), text);
  } else if (type == "tool_addition" || type == "tool_removal") {
    report_left_out("content", type, context);  // a template has one list of tools for the whole conversation
  } else if (type != "redacted_thinking") {
    conversation.add_text(role, text_of_part(block));
  }
}

ChatInput read_turns(const Field& body, const CallContext& context) {
  const Field messages = body["messages"];
  if (messages.json().empty()) messages.refuse("a list with a user's message");
  Conversation conversation;
  add_system_prompt(body["system"], conversation);
  for (const Field& message : messages.items()) {
    const std::string role = read_role(message["role"], {"user", "assistant", "system"});
    const Field content = message["content"];
    if (content.json().is_array()) {
      for (const Field& block : content.items()) add_block(role, block, context, conversation);
    } else {
      conversation.add_text(role, text_of_content(content));
    }
  }
  ChatInput chat = conversation.finish(messages, context);
  const OrderedJson& last = chat.messages.back();
  chat.continues_last_message = last["role"] == "assistant" && !last.contains("tool_calls");
  return chat;
}

ToolChoice read_anthropic_tool_choice(const Field& choice) {
  using enum ToolChoice::Mode;
  if (!choice.is_given()) return {};
  const std::string& type = choice["type"].one_of({"auto", "any", "tool", "none"});
  const bool parallel = !choice["disable_parallel_tool_use"].flag_or(false);
  if (type == "none") return {kNone};
  if (type == "tool") return {kRequired, {choice["name"].text()}, parallel};
  return {type == "any" ? kRequired : kAuto, {}, parallel};
}

void read_anthropic_tools(const Field& body, const CallContext& context, ChatInput& chat) {
  for (const Field& tool : body["tools"].items()) {
    if (const std::string type = tool["type"].text_or("custom"); type != "custom") {
      report_left_out("tools", type, context);
    } else {
      add_tool(chat, tool["name"].text(), tool, tool["input_schema"]);
    }
  }
  chat.tool_choice = read_anthropic_tool_choice(body["tool_choice"]);
}

Settings read_anthropic_settings(const Field& body) {
  Settings own = read_own_settings(body);
  read_setting("stop", body["stop_sequences"], own);
  read_setting("reasoning_effort", body["output_config"]["effort"], own);
  const Field thinking = body["thinking"];
  // Any other type, such as "adaptive", leaves it to the model.
  const std::string type = thinking.is_given() ? thinking["type"].text() : "";
  if (type == "disabled") own.reasoning_effort = kNoEffort;
  if (type == "enabled") {
    own.think = true;
    own.reasoning_budget = thinking["budget_tokens"].count(0, kMaxTokens);
  }
  return own;
}

}  // namespace

Request read_messages_request(const Field& body, const CallContext& context) {
  check_fields(body, kMessagesFields, kUnsupportedInMessages, context);
  Request request = start_request(body, read_anthropic_settings(body), context);
  // The first is the name that it had in beta.
  for (const Field& format : {body["output_format"], body["output_config"]["format"]})
    apply_format(format, format["schema"], request.settings);
  ChatInput chat = read_turns(body, context);
  read_anthropic_tools(body, context, chat);
  request.input = std::move(chat);
  return request;
}

}  // namespace tarn::api
