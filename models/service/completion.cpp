#include "models/service/completion.h"

#include <algorithm>

namespace tarn {

void Completion::add(Event event) {
  if (auto* sampled = std::get_if<event::Sampled>(&event)) {
    tokens.push_back(std::move(*sampled));
  } else if (const auto* reasoning = std::get_if<event::Reasoning>(&event)) {
    text.reasoning += reasoning->text;
  } else if (const auto* answer = std::get_if<event::Text>(&event)) {
    text.answer += answer->text;
  } else if (auto* call = std::get_if<event::ToolCall>(&event)) {
    tool_calls.push_back({std::move(call->name), {}});
  } else if (const auto* arguments = std::get_if<event::ToolArguments>(&event)) {
    tool_calls.back().arguments += arguments->text;
  } else if (auto* scored = std::get_if<event::Scored>(&event)) {
    prompt.push_back(std::move(*scored));
  } else if (const auto* done = std::get_if<event::Done>(&event)) {
    finish_reason = done->reason;
    cached_tokens = done->cached_tokens;
    stop_string = done->stop_string;
    confidence = done->confidence;
  } else if (const auto* failed = std::get_if<event::Failed>(&event)) {
    error = failed->error;
  }
}

bool Completion::is_cut_in_reasoning() const {
  const bool ran_out = finish_reason && is_truncation(*finish_reason);
  return ran_out && text.answer.empty() && tool_calls.empty() && !text.reasoning.empty();
}

std::vector<Token> Completion::ids() const {
  std::vector<Token> all(tokens.size());
  std::ranges::transform(tokens, all.begin(), [](const event::Sampled& one) { return one.chosen.token; });
  return all;
}

std::vector<double> Completion::logprobs() const {
  std::vector<double> all(tokens.size());
  std::ranges::transform(tokens, all.begin(), [](const event::Sampled& one) { return one.chosen.logprob; });
  return all;
}

}  // namespace tarn
