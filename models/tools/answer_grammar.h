#pragma once

#include <optional>

#include "models/grammar/schema/grammar_cache.h"
#include "models/tools/tool_set.h"

namespace tarn::tools {

// What an answer may be, besides calls.
struct AnswerForm {
  grammar::Reasoning reasoning = grammar::Reasoning::kNone;
  std::optional<std::string> json_schema = {};  // without one, it is any text, which calls may follow
  bool has_begun = false;                       // in the prompt
  bool has_budget = false;                      // for its reasoning
};

// Constrained decoding for tool calls: the answers in which each call names one of these tools, and has arguments that
// satisfy its schema. Throws for a strict tool whose schema cannot be enforced.
grammar::Rule answer_grammar(grammar::Grammar& grammar, const ToolSet& tools, const AnswerForm& form,
                             const ReasoningTags& tags);

// All of the tools and the form that the grammar depends on.
std::string grammar_key(const ToolSet& tools, const AnswerForm& form);

}  // namespace tarn::tools
