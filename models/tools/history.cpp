#include "models/tools/history.h"

#include <map>
#include <random>

#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/text/chat/message.h"

namespace tarn::tools {
namespace {

// Small models are sensitive to these words. Told more firmly to call, SmolLM2 calls for any question, and given
// results in tags, it writes such tags itself.
constexpr const char* kToolsPrompt =
    "Functions that you can call:\n<tools>{}</tools>\n\n"
    R"(To call one, write <tool_call>[{{"name": "function_name", "arguments": {{"parameter": "value"}}}}]</tool_call>)"
    "\nThe user then tells you its result, and you give the answer in your own words. "
    "Questions that need no function you answer directly.";
constexpr const char* kResultPrompt = "Result of {}: {}";
constexpr const char* kPlainSystemPrompt = "You are a helpful assistant.";

// Stand-ins for the markers of calls that are written into a message's text. All such text comes out of a template as
// quoted, and so could spell no control token.
class MarkerPlaceholders {
 public:
  std::string placeholder(const std::string& marker);

  // Puts the markers in their places, as not quoted.
  void resolve(jinja::Rendering& prompt) const;

 private:
  std::string prefix_;  // random, so that no user's text has it
  std::vector<std::string> markers_;
};

std::string text_of(const OrderedJson& value) { return value.is_string() ? value.get<std::string>() : ""; }

bool is_empty_string(const OrderedJson& value) { return value.is_string() && text_of(value).empty(); }

bool is_empty_answer(const OrderedJson& message) {
  return message["role"] == "assistant" && is_empty_string(message["content"]) && !message.contains("tool_calls");
}

std::string reasoning_of(const OrderedJson& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (member(message, name).is_string()) return text_of(message[name]);
  }
  return "";
}

// As Python writes it, which is what models have seen.
std::string spaced_json(const OrderedJson& value) {
  if (value.is_primitive()) return value.dump();
  std::string text;
  for (const auto& entry : value.items()) {
    text += text.empty() ? "" : ", ";
    text += (value.is_object() ? OrderedJson(entry.key()).dump() + ": " : "") + spaced_json(entry.value());
  }
  return value.is_object() ? '{' + text + '}' : '[' + text + ']';
}

// Only in the notations whose templates leave calls out: JSON, and Python's keyword arguments.
std::string write_arguments(const OrderedJson& arguments, const grammar::Notation& notation) {
  if (!notation.has_bare_keys(/*is_outermost=*/true)) return spaced_json(arguments);
  std::string text;
  for (const auto& [key, value] : arguments.items()) {
    const std::string word = value.is_null() ? "None" : value == true ? "True" : "False";
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ", key, notation.after_key,
                        value.is_null() || value.is_boolean() ? word : spaced_json(value));
  }
  return fmt::format("{}{}{}", notation.opens, text, notation.closes);
}

std::string write_calls(const OrderedJson& calls, const CallFormat& format, MarkerPlaceholders& placeholders) {
  const std::string opens = placeholders.placeholder(std::string(format.opens[0]) + written(format.first_name[0]));
  const std::string closes = placeholders.placeholder(written(format.closes[0]));
  const std::string between = format.next_name.empty() ? closes + '\n' + opens : written(format.next_name[0]);
  std::string text;
  for (const OrderedJson& call : calls) {
    const OrderedJson& function = call["function"];
    text += (text.empty() ? opens : between) + text_of(function["name"]) + written(format.after_name[0]) +
            write_arguments(function["arguments"], format.arguments) + written(format.after_arguments[0]);
  }
  return text + closes;
}

// With every field that a template may look for. Arguments that are no object, as those of a call that was cut off, are
// put into one.
OrderedJson complete_call(const OrderedJson& call) {
  const OrderedJson& function = call.contains("function") ? call["function"] : call;
  OrderedJson arguments = member(function, "arguments");
  if (arguments.is_null() || is_empty_string(arguments)) arguments = OrderedJson::object();
  if (!arguments.is_object()) arguments = OrderedJson{{"arguments", std::move(arguments)}};
  return {{"id", text_of(member(call, "id"))},
          {"type", "function"},
          {"function", {{"name", text_of(member(function, "name"))}, {"arguments", std::move(arguments)}}}};
}

// An assistant's message with calls, and the results that follow it.
struct ToolTurn {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
  OrderedJson message;
  std::multimap<size_t, OrderedJson> results;  // by the index of their call, since few templates show ids
};

class CallAdapter {
 public:
  CallAdapter(const TemplateSupport& support, MarkerPlaceholders& placeholders)
      : support_(support), placeholders_(placeholders) {}

  OrderedJson adapt(OrderedJson messages) {
    for (OrderedJson& message : messages) message["content"] = text_of(message["content"]);
    for (size_t i = 0; i < messages.size(); ++i) {
      if (!member(messages[i], "tool_calls").is_array()) {
        add(std::move(messages[i]));
        continue;
      }
      OrderedJson message = std::move(messages[i]);
      std::vector<OrderedJson> results;
      while (i + 1 < messages.size() && messages[i + 1]["role"] == "tool") results.push_back(std::move(messages[++i]));
      add_turn(pair_up(std::move(message), std::move(results)));
    }
    return std::move(adapted_);
  }

 private:
  ToolTurn pair_up(OrderedJson message, std::vector<OrderedJson> results) {
    OrderedJson& calls = message["tool_calls"];
    std::multimap<std::string, size_t> unanswered;
    for (size_t i = 0; i < calls.size(); ++i) {
      calls[i] = complete_call(calls[i]);
      unanswered.emplace(text_of(calls[i]["id"]), i);
      if (!support_.any_id) calls[i]["id"] = fmt::format("call{:05}", ++calls_seen_ % 100000);  // Mistral's have 9
    }
    ToolTurn turn;
    for (size_t i = 0; i < results.size(); ++i) {
      size_t index = std::min(i, calls.size() - 1);
      const std::string id = text_of(member(results[i], "tool_call_id"));
      if (const auto found = unanswered.lower_bound(id); found != unanswered.end() && found->first == id)
        index = unanswered.extract(found).mapped();
      results[i].update({{"tool_call_id", calls[index]["id"]}, {"name", calls[index]["function"]["name"]}});
      turn.results.emplace(index, std::move(results[i]));
    }
    turn.message = std::move(message);
    return turn;
  }

  void add_turn(ToolTurn turn) {
    OrderedJson& message = turn.message;
    const OrderedJson calls = std::exchange(message["tool_calls"], {});
    message.erase("tool_calls");
    if (!support_.calls) {
      append_paragraph(message["content"], write_calls(calls, *support_.format, placeholders_));
    } else if (!support_.text_with_calls && !is_empty_string(message["content"])) {
      OrderedJson reasoning = reasoning_of(message);
      append_paragraph(reasoning, text_of(message["content"]));
      message = {{"role", "assistant"}, {"content", ""}, {"reasoning_content", std::move(reasoning)}};
    }
    const bool splits = support_.calls && !support_.several_calls;
    auto result = turn.results.begin();
    for (size_t i = 0; i < (splits ? calls.size() : 1); ++i) {
      if (support_.calls) message["tool_calls"] = splits ? OrderedJson::array({calls[i]}) : calls;
      add(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
      for (; result != turn.results.end() && (!splits || result->first == i); ++result) add(std::move(result->second));
    }
  }

  void add(OrderedJson message) {
    if (!support_.empty_answer && is_empty_answer(message)) return;
    const bool is_result = message["role"] == "tool";
    const std::string content = text_of(message["content"]);
    if (is_result && !support_.results) {
      if (!follows_result_) adapted_.push_back({{"role", "user"}, {"content", ""}});
      const OrderedJson& name = member(message, "name");
      append_paragraph(adapted_.back()["content"],
                       fmt::format(kResultPrompt, name.is_string() ? text_of(name) : "the call", content));
    } else if (message["role"] == "user" && follows_result_ && support_.results && !support_.user_after_result) {
      return append_paragraph(adapted_.back()["content"], content);
    } else {
      adapted_.push_back(std::move(message));
    }
    follows_result_ = is_result;
  }

  const TemplateSupport& support_;
  MarkerPlaceholders& placeholders_;
  OrderedJson adapted_ = OrderedJson::array();
  bool follows_result_ = false;
  Index calls_seen_ = 0;
};

std::string MarkerPlaceholders::placeholder(const std::string& marker) {
  if (prefix_.empty()) {
    std::random_device random;
    prefix_ = fmt::format("marker{:08x}{:08x}{:08x}", random(), random(), random());
  }
  if (!contains(markers_, marker)) markers_.push_back(marker);
  return prefix_ + static_cast<char>('a' + (std::ranges::find(markers_, marker) - markers_.begin()));
}

void MarkerPlaceholders::resolve(jinja::Rendering& prompt) const {
  if (markers_.empty()) return;
  jinja::Rendering resolved;
  for (size_t at = 0; at < prompt.text.size();) {
    const size_t found = std::min(prompt.text.find(prefix_, at), prompt.text.size());
    resolved.text.append(prompt.text, at, found - at);
    resolved.is_quoted.insert(resolved.is_quoted.end(), prompt.is_quoted.begin() + at,
                              prompt.is_quoted.begin() + found);
    at = found + prefix_.size() + 1;
    // A template may have cut a placeholder short.
    const size_t index = at <= prompt.text.size() ? prompt.text[at - 1] - 'a' : markers_.size();
    if (index < markers_.size()) resolved.text += markers_[index];
    resolved.is_quoted.resize(resolved.text.size(), false);
  }
  prompt = std::move(resolved);
}

// Joins those at the start, and makes later ones the user's.
void adapt_later_system_messages(OrderedJson& messages) {
  OrderedJson adapted = OrderedJson::array();
  for (OrderedJson& message : messages) {
    if (is_system(message) && adapted.size() == 1 && is_system(adapted[0])) {
      append_paragraph(adapted[0]["content"], text_of(message["content"]));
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
    append_paragraph(joined.back()["content"], text_of(message["content"]));
    message.erase("content");
    joined.back().update(message);
  }
  messages = std::move(joined);
}

OrderedJson list_of(const std::vector<Tool>& tools) {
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
  append_paragraph(messages[0]["content"], fmt::format(kToolsPrompt, spaced_json(list_of(tools))));
  if (!support.first_system) messages[0]["role"] = "user";
}

// Leaves each parameter a plain type at most, and puts the rest of its schema in its description.
std::vector<Tool> with_plain_parameters(std::vector<Tool> tools) {
  constexpr auto kPlainTypes = std::to_array({"string", "number", "integer", "boolean", "object", "array"});
  for (Tool& tool : tools) {
    if (!member(tool.parameters, "properties").is_object()) tool.parameters["properties"] = OrderedJson::object();
    for (OrderedJson& schema : tool.parameters["properties"]) {
      OrderedJson plain = {{"description", text_of(member(schema, "description"))}};
      if (contains(kPlainTypes, text_of(member(schema, "type")))) plain["type"] = schema["type"];
      for (const auto& kept : plain.items()) {
        if (schema.is_object()) schema.erase(kept.key());
      }
      if (!schema.empty()) plain["description"] = text_of(plain["description"]) + " Schema: " + schema.dump();
      schema = std::move(plain);
    }
  }
  return tools;
}

// Some templates spell out each schema in words of their own, and fail on one that they did not foresee.
jinja::Rendering render_with_tools(const ChatTemplate& chat_template, OrderedJson variables,
                                   const std::vector<Tool>& tools, const std::tm& date) {
  const auto render = [&](const std::vector<Tool>& shown) {
    variables["tools"] = list_of(shown);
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
  messages = CallAdapter(support, placeholders).adapt(std::move(messages));
  if (!tools.empty() && !takes_tools) describe_tools(messages, tools, support);
  if (!support.repeated_roles) join_repeated_roles(messages);
  jinja::Rendering prompt = !tools.empty() && takes_tools
                                ? render_with_tools(chat_template, std::move(variables), tools, date)
                                : chat_template.render(std::move(variables), date);
  placeholders.resolve(prompt);
  return prompt;
}

}  // namespace tarn::tools
