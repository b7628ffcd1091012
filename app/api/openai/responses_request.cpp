#include "app/api/openai/responses_request.h"

#include "app/api/common/conversation.h"
#include "app/api/common/json_writer.h"
#include "app/api/common/model_exchange.h"

namespace tarn::api {
namespace {

constexpr auto kResponsesFields = std::to_array<std::string_view>(
    {"input", "instructions", "max_output_tokens", "reasoning", "text", "tools", "tool_choice", "include",
     // These change no answer: a prompt is never cut, and the limit is on calls of built-in tools.
     "truncation", "max_tool_calls", "client_metadata"});

constexpr size_t kMaxNamespaceBytes = 256;  // each of its functions repeats it

constexpr std::string_view kSendHistory = "tarn stores nothing, so send the whole conversation as input";

constexpr auto kUnsupportedInResponses = std::to_array<UnsupportedField>({
    {"previous_response_id", kSendHistory},
    {"conversation", kSendHistory},
    {"prompt", "give its text as instructions"},
    {"top_logprobs", "use /v1/chat/completions", "0"},
    {"background"},
    {"context_management"},
    {"moderation"},
});

std::string qualified_name(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with("__") ? "" : "__", name);
}

std::string function_name(const Field& call) {
  return qualified_name(call["namespace"].text_or(""), call["name"].text());
}

// Another server may have left only a summary, or only an encrypted form.
std::string reasoning_text(const Field& item) {
  const Field parts = item[item["content"].json().empty() ? "summary" : "content"];
  return parts.is_given() ? text_of_content(parts) : "";
}

void add_item(const Field& item, const CallContext& context, Conversation& conversation) {
  const bool is_reference = !item["role"].is_given() && item["id"].is_given();
  const std::string type = item["type"].text_or(is_reference ? "item_reference" : "message");
  if (type == "message") {
    const std::string role = read_role(item["role"], {"user", "assistant", "system", "developer"});
    conversation.add_text(role == "developer" ? "system" : role, text_of_content(item["content"]));
  } else if (type == "reasoning") {
    conversation.add_reasoning(reasoning_text(item));
  } else if (type == "function_call") {
    conversation.add_tool_call(item["call_id"].text(), function_name(item), item["arguments"].text());
  } else if (type == "custom_tool_call") {
    const std::string arguments = object_of({{"input", item["input"].text()}}).dump();
    conversation.add_tool_call(item["call_id"].text(), function_name(item), arguments);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    conversation.add_tool_result(item["call_id"].text(), text_of_content(item["output"]));
  } else if (type == "item_reference" || type == "compaction") {
    item.fail(fmt::format("an item of type '{}' is not supported", type), std::string(kSendHistory));
  } else {
    report_left_out("input", type, context);
  }
}

ChatInput read_items(const Field& body, const CallContext& context) {
  const Field input = body["input"];
  if (input.json().empty()) input.refuse("a text, or a list with a user's message");
  Conversation conversation;
  if (const std::string text = body["instructions"].text_or(""); !text.empty()) conversation.add_text("system", text);
  if (input.json().is_string()) {
    conversation.add_text("user", input.text());
  } else {
    for (const Field& item : input.items()) add_item(item, context, conversation);
  }
  return conversation.finish(input, context);
}

// Returns whether it is offered.
bool offer_function(const Field& tool, const std::string& space, const CallContext& context, ResponsesRequest& read) {
  if (const std::string& type = tool["type"].text(); type != "function") {
    report_left_out("tools", type, context);
    return false;
  }
  const std::string name = qualified_name(space, tool["name"].text());
  add_tool(std::get<ChatInput>(read.request.input), name, tool, tool["parameters"]);
  if (!space.empty()) read.namespaced[name] = {space, tool["name"].text()};
  return true;
}

// Returns those that are offered.
OrderedJson offer_tools(const Field& tools, const CallContext& context, ResponsesRequest& read) {
  OrderedJson offered = empty_list();
  for (const Field& tool : tools.items()) {
    if (tool["type"].text() == "namespace") {
      const std::string& space = tool["name"].text();
      if (space.size() > kMaxNamespaceBytes) tool["name"].refuse(fmt::format("at most {} bytes", kMaxNamespaceBytes));
      OrderedJson& members = offered.emplace_back(tool.json())["tools"] = empty_list();
      for (const Field& member : tool["tools"].items()) {
        if (offer_function(member, space, context, read)) members.push_back(member.json());
      }
    } else if (offer_function(tool, "", context, read)) {
      offered.push_back(tool.json());
    }
  }
  return offered;
}

ToolChoice read_responses_tool_choice(const Field& choice) {
  if (!choice.is_given()) return {};
  if (!choice.json().is_object()) return {read_tool_mode(choice)};
  if (choice["type"].one_of({"function", "allowed_tools"}) == "function")
    return {ToolChoice::Mode::kRequired, {function_name(choice)}, /*parallel=*/false};
  std::vector<std::string> names;
  for (const Field& tool : choice["tools"].items()) {
    if (tool["type"].text() == "function") names.push_back(function_name(tool));
  }
  return choice_among(std::move(names), choice["mode"]);
}

// The rest of what can be included belongs to built-in tools, or is the reasoning, which is there anyway.
void check_includes(const Field& include) {
  for (const Field& wanted : include.items()) {
    if (wanted.text() == "message.output_text.logprobs")
      wanted.fail("log-probabilities are not supported", "use /v1/chat/completions", ErrorCode::kUnsupportedParameter);
  }
}

OrderedJson repeated_members(const Field& body, const Settings& used) {
  OrderedJson members = object_of({{"temperature", *used.temperature},
                                   {"top_p", *used.top_p},
                                   {"parallel_tool_calls", body["parallel_tool_calls"].flag_or(true)},
                                   {"tool_choice", "auto"},
                                   {"store", false},
                                   {"truncation", "disabled"}});
  for (const char* name : {"instructions", "max_output_tokens", "metadata", "reasoning", "text", "tool_choice"}) {
    if (body[name].is_given()) members[name] = body[name].json();
  }
  return members;
}

}  // namespace

ResponsesRequest read_responses_request(const Field& body, const CallContext& context) {
  check_fields(body, kResponsesFields, kUnsupportedInResponses, context);
  check_includes(body["include"]);
  Settings own = read_own_settings(body);
  if (const auto limit = body["max_output_tokens"].count(0, kMaxTokens)) own.max_tokens = limit;
  read_setting("reasoning_effort", body["reasoning"]["effort"], own);

  ResponsesRequest read = {start_request(body, own, context), {}, {}};
  const Field format = body["text"]["format"];
  apply_format(format, format["schema"], read.request.settings);
  read.repeated = repeated_members(body, context.model.input_processor().with_defaults(read.request.settings));
  ChatInput& chat = read.request.input.emplace<ChatInput>(read_items(body, context));
  read.repeated["tools"] = offer_tools(body["tools"], context, read);
  chat.tool_choice = read_responses_tool_choice(body["tool_choice"]);
  if (!body["parallel_tool_calls"].flag_or(true)) chat.tool_choice.parallel = false;
  return read;
}

}  // namespace tarn::api
