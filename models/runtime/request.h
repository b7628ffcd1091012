#pragma once

#include <optional>
#include <vector>

#include "models/checkpoint/config.h"
#include "models/grammar/matcher.h"
#include "models/runtime/engine_options.h"
#include "models/runtime/sampler.h"
#include "models/text/chat/reasoning_budget.h"
#include "ops/batch.h"

namespace tarn {

// One sequence for an engine to generate or to score, in tokens.
struct EngineRequest {
  std::vector<Token> prompt;
  Index max_new_tokens = 0;
  bool score_prompt = false;  // asks for an event for each of the prompt's tokens after the first, too
  Sampling sampling = {};
  Penalties penalties = {};
  std::vector<Token> end_tokens = {};
  std::optional<grammar::GrammarMatcher> constraint = {};  // it must allow at least one token
  std::optional<ReasoningBudget> reasoning_budget = {};
  AdapterSet adapters = kAllAdapters;
  // If there are any, nothing is sampled. Each follows the prompt in turn, and none may be the start of another. Each
  // of its tokens has an event, as has the position after them, unless the one before it had the same logits there.
  std::vector<std::vector<Token>> continuations = {};
};

// The prompt, its longest continuation, and the first token of an answer if it asks for one.
Index min_context(const EngineRequest& request);

// Throws if the request cannot run. This needs no weights, so it can come before they are loaded.
void check_request(const EngineRequest& request, const EngineOptions& options, const ModelConfig& config);

}  // namespace tarn
