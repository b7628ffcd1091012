#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/basics.h"
#include "core/error.h"

namespace tarn {

enum class FinishReason {
  kEndToken,     // the model chose to end; that token is the last one sampled, and has no text
  kStop,         // a stop string, or the end of a schema's value
  kLength,       // the limit on new tokens
  kContextFull,  // before that limit
  kCancelled,
};

// Whether the answer was complete, or else was cut short for lack of room. One that was cancelled is neither.
inline bool is_stop(FinishReason reason) { return reason == FinishReason::kEndToken || reason == FinishReason::kStop; }
inline bool is_truncation(FinishReason reason) {
  return reason == FinishReason::kLength || reason == FinishReason::kContextFull;
}

struct TokenLogprob {
  Token token;
  double logprob;
};

// A label's or a value's share of the probability of all those that were allowed.
struct Share {
  std::string name;
  double probability;
};

// How sure the model is of a finished answer. See LabelOptions.
struct Confidence {
  std::vector<Share> labels = {};  // every label, in the request's order; they add up to 1
  std::vector<Share> fields = {};  // by property: its value's share among the values that the schema allows there
};

// What a request reports. Each event owns its data, so that it can cross to another thread.
namespace event {

// How far the prefill has come. Tokens that the prefix cache had count in neither.
struct Progress {
  double computed;
  Index total;
};

// A token of the prompt, after the first, if the request asks for them.
struct Scored {
  TokenLogprob given;
  std::vector<TokenLogprob> top;
};

// A new token. Its text follows in later events, once that is certain.
struct Sampled {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // the likeliest, as many as were asked for
};

struct Reasoning {
  std::string text;
};

struct Text {
  std::string text;
};

// A tool call begins, and ends the one before it.
struct ToolCall {
  std::string name;
};

// More of the newest call's arguments. Those of a finished call add up to a JSON object.
struct ToolArguments {
  std::string text;
};

// A request's last event is one of these two.
struct Done {
  FinishReason reason;
  Index cached_tokens;           // of the prompt
  std::string stop_string = {};  // the one that ended it, if any
  Confidence confidence = {};
};

struct Failed {
  Error error;
};

}  // namespace event

using Event = std::variant<event::Progress, event::Scored, event::Sampled, event::Reasoning, event::Text,
                           event::ToolCall, event::ToolArguments, event::Done, event::Failed>;

}  // namespace tarn
