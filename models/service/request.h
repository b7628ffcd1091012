#pragma once

#include <nlohmann/json.hpp>
#include <variant>

#include "models/labels/field_scorer.h"
#include "models/labels/label_scorer.h"
#include "models/runtime/request.h"
#include "models/service/output_processor.h"
#include "models/service/settings.h"
#include "models/tools/tool_set.h"

namespace tarn {

// A conversation, for the chat template to render.
struct ChatInput {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
  OrderedJson messages;
  // For messages that do not start with one. Empty is none; unset is the model's own.
  std::optional<std::string> system_prompt = {};
  // Null, or a list of {"type": "function", "function": {"name", "description", "parameters", "strict"}}.
  OrderedJson tools = {};
  ToolChoice tool_choice = {};
  // The last message is the assistant's, and the answer goes on from its text.
  bool continues_last_message = false;
};

struct TokenizerOptions {
  bool special_tokens = false;  // whether control tokens, such as <|im_end|>, are read from text and written to it
  bool add_bos = true;          // to a raw text, if the vocabulary asks for it

  Tokenizer::Controls controls() const {
    return special_tokens ? Tokenizer::Controls::kAsTokens : Tokenizer::Controls::kAsText;
  }
};

// For using a model as a classifier.
struct LabelOptions {
  // If there are any, each is scored in full and the answer is the likeliest. Nothing is sampled for it.
  std::vector<std::string> labels = {};
  bool scores_fields = false;  // asks for the confidence in each top-level enum or boolean property of the schema
  bool shows_schema = false;   // adds the schema, with its descriptions, to a chat's prompt
};

// What a caller asks of a model.
struct Request {
  std::variant<ChatInput, std::string, std::vector<Token>> input;
  Settings settings = {};  // these override the model's own; without a seed, one is drawn
  TokenizerOptions tokenizer = {};
  LabelOptions labelling = {};
  AdapterSet adapters = kAllAdapters;
  std::vector<std::pair<Token, double>> logit_bias = {};
  Index top_logprobs = 0;     // how many of the likeliest tokens to report at each position
  bool score_prompt = false;  // asks for a Scored event for each of the prompt's tokens after the first
};

// A request that has been checked and tokenized. It refers to its Model, and may be copied to be submitted again.
struct PreparedRequest {
  EngineRequest engine;
  OutputProcessor output;
  Index top_logprobs;
  bool has_schema;  // for the answer; tools constrain it too
  std::optional<LabelScorer> labels = {};
  std::optional<FieldScorer> fields = {};

  Index prompt_tokens() const { return std::ssize(engine.prompt); }
};

}  // namespace tarn
