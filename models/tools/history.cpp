#include "models/tools/history.h"

#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/text/chat/message.h"
#include "models/tools/call_history.h"

namespace tarn::tools {
namespace {

// Small models are sensitive to these words. Told more firmly to call, SmolLM2 calls for any question.
constexpr const char* kToolsPrompt =
    "Functions that you can call:\n<tools>{}</tools>\n\n"
    R"(To call one, write <tool_call>[{{"name": "function_name", "arguments": {{"parameter": "value"}}}}]</tool_call>)"
    "\nThe user then tells you its result, and you give the answer in your own words. "
    "Questions that need no function you answer directly.";
constexpr const char* kPlainSystemPrompt = "You are a helpful assistant.";

// Joins those at the start, and makes later ones the user's.
void adapt_later_system_messages(OrderedJson& messages) {
  OrderedJson adapted = OrderedJson::array();
  for (OrderedJson& message : messages) {
    if (is_system(message) && adapted.size() == 1 && is_system(adapted[0])) {
      append_paragraph(adapted[0]["content"], text_member(message, "content"));
      continue;
    }
    if (is_system(message) && !adapted.empty()) message["role"] = "user";
    adapted.push_back(std::move(message));
  }
  messages = std::move(adapted);
}

void join_repeated_roles(OrderedJson& messages) {
  OrderedJson joined = OrderedJson::array();
  for (OrderedJson& message : messages) {
    if (joined.empty() || message["role"] != joined.back()["role"] || message["role"] == "tool" ||
        joined.back().contains("tool_calls")) {
      joined.push_back(std::move(message));
      continue;
    }
    append_paragraph(joined.back()["content"], text_member(message, "content"));
    message.erase("content");
    joined.back().update(message);
  }
  messages = std::move(joined);
}

OrderedJson tools_as_json(const std::vector<Tool>& tools) {
  OrderedJson list = OrderedJson::array();
  for (const Tool& tool : tools) {
    const OrderedJson function = {
        {"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}};
    list.push_back({{"type", "function"}, {"function", function}});
  }
  return list;
}

void describe_tools(OrderedJson& messages, const std::vector<Tool>& tools, const TemplateSupport& support) {
  if (messages.empty() || !is_system(messages[0]))
    messages.insert(messages.begin(), OrderedJson{{"role", "system"}, {"content", kPlainSystemPrompt}});
  append_paragraph(messages[0]["content"], fmt::format(kToolsPrompt, spaced_json(tools_as_json(tools))));
  if (!support.first_system) messages[0]["role"] = "user";
}

// Leaves each parameter a plain type at most, and puts the rest of its schema in its description.
std::vector<Tool> with_plain_parameters(std::vector<Tool> tools) {
  constexpr auto kPlainTypes = std::to_array({"string", "number", "integer", "boolean", "object", "array"});
  for (Tool& tool : tools) {
    if (!member(tool.parameters, "properties").is_object()) tool.parameters["properties"] = OrderedJson::object();
    for (OrderedJson& schema : tool.parameters["properties"]) {
      OrderedJson plain = {{"description", text_member(schema, "description")}};
      if (contains(kPlainTypes, text_member(schema, "type"))) plain["type"] = schema["type"];
      for (const auto& kept : plain.items()) {
        if (schema.is_object()) schema.erase(kept.key());
      }
      if (!schema.empty()) plain["description"] = text_member(plain, "description") + " Schema: " + schema.dump();
      schema = std::move(plain);
    }
  }
  return tools;
}

// Some templates spell out each schema in words of their own, and fail on one that they did not foresee.
jinja::Rendering render_with_tools(const ChatTemplate& chat_template, OrderedJson variables,
                                   const std::vector<Tool>& tools, const std::tm& date) {
  const auto render = [&](const std::vector<Tool>& shown) {
    variables["tools"] = tools_as_json(shown);
    return chat_template.render(variables, date);
  };
  return render_or_retry([&] { return render(tools); }, [&] { return render(with_plain_parameters(tools)); });
}

}  // namespace

jinja::Rendering render_or_retry(FunctionRef<jinja::Rendering()> render, FunctionRef<jinja::Rendering()> retry) {
  std::exception_ptr first_error;
  try {
    return render();
  } catch (const Error&) {
    first_error = std::current_exception();
  }
  try {
    return retry();
  } catch (const Error&) {
    std::rethrow_exception(first_error);
  }
}

bool is_plain_conversation(const OrderedJson& messages) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const OrderedJson& message = messages[i];
    if (message["role"] == "tool" || message.contains("tool_calls") || !member(message, "content").is_string())
      return false;
    if (is_empty_answer(message)) return false;
    if (i > 0 && (is_system(message) || message["role"] == messages[i - 1]["role"])) return false;
  }
  return true;
}

jinja::Rendering render_adapted(const ChatTemplate& chat_template, const TemplateSupport& support,
                                OrderedJson variables, const std::vector<Tool>& tools, const std::tm& date) {
  const bool takes_tools = support.format != &fallback_format();
  MarkerPlaceholders placeholders;
  OrderedJson& messages = variables["messages"];
  if (!support.later_system) adapt_later_system_messages(messages);
  messages = adapt_calls(std::move(messages), support, placeholders);
  if (!tools.empty() && !takes_tools) describe_tools(messages, tools, support);
  if (!support.repeated_roles) join_repeated_roles(messages);
  jinja::Rendering prompt = !tools.empty() && takes_tools
                                ? render_with_tools(chat_template, std::move(variables), tools, date)
                                : chat_template.render(std::move(variables), date);
  placeholders.resolve(prompt);
  return prompt;
}

}  // namespace tarn::tools
