#pragma once

#include "models/service/model.h"

// The bodies of OpenAI's chat completions and completions.
namespace tarn::openai {

enum class Endpoint { kChat, kCompletion };

// What holds where a body says nothing.
struct RequestDefaults {
  Settings settings;
  std::optional<std::string> system_prompt;  // as in ChatInput
  TokenizerOptions tokenizer;
};

struct ParsedRequest {
  Request request;
  Endpoint endpoint;
  std::string model;  // as the response is to name it
  Index choices;
  bool wants_logprobs;
};

// Whether a body's field of this name can change the answer.
bool is_request_field(std::string_view name);

// Throws for a field that tarn does not know, unless it asks for nothing.
void refuse_unsupported(const OrderedJson& body);

// The body has passed that check, and has "messages" or "prompt", and not both. For a chat, a prompt is a user's
// message.
ParsedRequest parse_request(const OrderedJson& body, Endpoint endpoint, const RequestDefaults& defaults,
                            const Model& model);

// The same request with a seed of that choice's own.
PreparedRequest for_choice(PreparedRequest request, Index choice);

}  // namespace tarn::openai
