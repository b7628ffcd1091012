#include "models/tools/call_history.h"

#include <map>
#include <random>
#include <utility>

#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/text/chat/message.h"

namespace tarn::tools {
namespace {

// Given results in tags, a small model such as SmolLM2 writes such tags itself.
constexpr const char* kResultPrompt = "Result of {}: {}";

bool is_empty_string(const OrderedJson& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

std::string reasoning_of(const OrderedJson& message) {
  for (const char* key : kReasoningKeys) {
    if (member(message, key).is_string()) return text_member(message, key);
  }
  return "";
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
    text += (text.empty() ? opens : between) + text_member(function, "name") + written(format.after_name[0]) +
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
  return {{"id", text_member(call, "id")},
          {"type", "function"},
          {"function", {{"name", text_member(function, "name")}, {"arguments", std::move(arguments)}}}};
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
    for (OrderedJson& message : messages) {
      if (!message["content"].is_string()) message["content"] = "";
    }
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
      unanswered.emplace(text_member(calls[i], "id"), i);
      if (!support_.any_id) calls[i]["id"] = fmt::format("call{:05}", ++calls_seen_ % 100000);  // Mistral's have 9
    }
    ToolTurn turn;
    for (size_t i = 0; i < results.size(); ++i) {
      size_t index = std::min(i, calls.size() - 1);
      const std::string id = text_member(results[i], "tool_call_id");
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
      append_paragraph(reasoning, text_member(message, "content"));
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
    const std::string content = text_member(message, "content");
    if (is_result && !support_.results) {
      if (!follows_result_) adapted_.push_back({{"role", "user"}, {"content", ""}});
      const OrderedJson& name = member(message, "name");
      append_paragraph(adapted_.back()["content"],
                       fmt::format(kResultPrompt, name.is_string() ? name.get<std::string>() : "the call", content));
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

}  // namespace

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

OrderedJson adapt_calls(OrderedJson messages, const TemplateSupport& support, MarkerPlaceholders& placeholders) {
  return CallAdapter(support, placeholders).adapt(std::move(messages));
}

bool is_empty_answer(const OrderedJson& message) {
  return message["role"] == "assistant" && is_empty_string(message["content"]) && !message.contains("tool_calls");
}

std::string spaced_json(const OrderedJson& value) {
  if (value.is_primitive()) return value.dump();
  std::string text;
  for (const auto& entry : value.items()) {
    text += text.empty() ? "" : ", ";
    text += (value.is_object() ? OrderedJson(entry.key()).dump() + ": " : "") + spaced_json(entry.value());
  }
  return value.is_object() ? '{' + text + '}' : '[' + text + ']';
}

}  // namespace tarn::tools
