#include "app/commands/batch/output/outcome.h"

namespace tarn::batch {
namespace {

constexpr std::string_view kLength = "length";

}  // namespace

Json parse_output_line(std::string_view text) {
  constexpr int kMaxDepth = 8;  // that of a response's text
  const auto is_needed = [](int depth, Json::parse_event_t event, const Json& parsed) {
    const bool is_logprobs = depth > 2 && event == Json::parse_event_t::key && parsed == "logprobs";
    return depth <= kMaxDepth && !is_logprobs;
  };
  return Json::parse(text, is_needed, /*allow_exceptions=*/false);
}

Outcome::Outcome(const Json& line) : confidence(member(line, "confidence")) {
  const Json& body = member(member(line, "response"), "body");
  if (const Json& failure = member(line, "error"); !failure.is_null()) {
    error = text_member(failure, "message");
  } else if (body.contains("choices")) {
    read_choices(body["choices"]);
  } else if (body.contains("output")) {
    read_response(body);
  } else {
    read_message(body.is_null() ? member(member(line, "result"), "message") : body);
  }
  is_truncated = is_truncated || finish_reason == kLength;
}

std::optional<OrderedJson> Outcome::value() const {
  if (error || finish_reason != "stop") return {};
  try {
    return parse_user_json(answer);
  } catch (const Error&) {
    return {};
  }
}

void Outcome::read_choices(const Json& choices) {
  for (const Json& choice : choices) {
    const std::string reason = text_member(choice, "finish_reason");
    is_truncated = is_truncated || reason == kLength;
    if (!finish_reason.empty()) continue;
    finish_reason = reason;
    answer = choice.contains("message") ? text_member(choice["message"], "content") : text_member(choice, "text");
  }
}

// Of OpenAI's Responses API.
void Outcome::read_response(const Json& response) {
  finish_reason = "stop";
  for (const Json& item : response["output"]) {
    if (member(item, "type") == "function_call") finish_reason = "tool_calls";
    if (member(item, "type") != "message") continue;
    for (const Json& part : member(item, "content")) answer += text_member(part, "text");
  }
  if (member(response, "status") == "incomplete") finish_reason = kLength;
}

// Of Anthropic's Messages API.
void Outcome::read_message(const Json& message) {
  for (const Json& block : member(message, "content")) answer += text_member(block, "text");
  const std::string reason = text_member(message, "stop_reason");
  finish_reason = reason == "tool_use" ? "tool_calls" : "stop";
  if (reason == "max_tokens" || reason == "model_context_window_exceeded") finish_reason = kLength;
}

}  // namespace tarn::batch
