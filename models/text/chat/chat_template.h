#pragma once

#include <ctime>
#include <map>
#include <optional>

#include "core/ordered_json.h"
#include "models/text/jinja/template.h"
#include "models/text/tokenizer/reasoning_tags.h"

namespace tarn {

// A model's Jinja template, called as transformers calls it.
class ChatTemplate {
 public:
  // `origin` names it in errors.
  ChatTemplate(std::string source, std::string origin, std::map<std::string, std::string> special_tokens);

  // The prompt for the next answer. `given` has `messages`, and any other variables of the user's; all their text comes
  // out marked as quoted.
  jinja::Rendering render(OrderedJson given, const std::tm& date) const;

  const std::string& source() const { return source_; }

 private:
  std::string source_;
  std::string origin_;
  std::map<std::string, std::string> special_tokens_;
  jinja::Template template_;
};

// Whether the prompt itself has opened the model's reasoning.
bool opens_reasoning(const jinja::Rendering& prompt, std::string_view tag);

// Appends the start of the answer, as quoted, and before it whatever makes it the answer and not reasoning.
void begin_answer(jinja::Rendering& prompt, std::string_view text, const ReasoningTags& tags);

}  // namespace tarn
