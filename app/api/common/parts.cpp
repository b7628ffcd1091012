#include "app/api/common/parts.h"

namespace tarn::api {

std::vector<Part> parts_of(const Completion& answer) {
  std::vector<Part> parts;
  if (!answer.text.reasoning.empty()) parts.push_back({Part::Kind::kReasoning, answer.text.reasoning});
  if (!answer.text.answer.empty()) parts.push_back({Part::Kind::kText, answer.text.answer});
  for (const auto& [name, arguments] : answer.tool_calls) parts.push_back({Part::Kind::kToolCall, arguments, name});
  return parts;
}

std::string PartsExchange::on_event(Index /*request*/, const Event& event) {
  using enum Part::Kind;
  if (const auto* reasoning = std::get_if<event::Reasoning>(&event)) return extend(kReasoning, reasoning->text);
  if (const auto* text = std::get_if<event::Text>(&event)) return extend(kText, text->text);
  if (const auto* call = std::get_if<event::ToolCall>(&event)) return begin({kToolCall, "", call->name});
  if (const auto* arguments = std::get_if<event::ToolArguments>(&event)) return extend(kToolCall, arguments->text);
  return std::holds_alternative<event::Done>(event) ? end() : "";
}

std::string PartsExchange::begin(Part part) {
  const std::string ended = end();
  parts_.push_back(std::move(part));
  return ended + begin_part(std::ssize(parts_) - 1, parts_.back());
}

std::string PartsExchange::extend(Part::Kind kind, const std::string& more) {
  const std::string begun = parts_.empty() || parts_.back().kind != kind ? begin({kind, ""}) : "";
  parts_.back().text += more;
  return begun + extend_part(std::ssize(parts_) - 1, parts_.back(), more);
}

std::string PartsExchange::end() { return parts_.empty() ? "" : end_part(std::ssize(parts_) - 1, parts_.back()); }

}  // namespace tarn::api
