#pragma once

#include <optional>

#include "models/service/events.h"
#include "models/text/chat/reasoning_parser.h"

namespace tarn {

// A whole answer, gathered from a request's events.
struct Completion {
  struct ToolCall {
    std::string name;
    std::string arguments;
  };

  void add(Event event);

  bool has_ended() const { return finish_reason || error; }
  // Of its own accord, and so not for lack of room.
  bool has_stopped() const { return finish_reason && is_stop(*finish_reason); }
  // For lack of room, before any answer.
  bool is_cut_in_reasoning() const;

  std::vector<Token> ids() const;
  std::vector<double> logprobs() const;

  ReasoningParser::Text text;
  std::vector<ToolCall> tool_calls;
  std::vector<event::Scored> prompt;
  std::vector<event::Sampled> tokens;
  std::string stop_string;
  Confidence confidence;
  Index cached_tokens = 0;
  std::optional<FinishReason> finish_reason;
  std::optional<Error> error;
};

}  // namespace tarn
