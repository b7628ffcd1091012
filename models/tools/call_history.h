#pragma once

#include <string>
#include <vector>

#include "core/ordered_json.h"
#include "models/text/jinja/template.h"
#include "models/tools/template_support.h"

// The earlier tool calls of a conversation, and their results, in a form that its chat template can render.
namespace tarn::tools {

// Stand-ins for the markers of calls that are written into a message's text. All such text comes out of a template as
// quoted, and so could spell no control token.
class MarkerPlaceholders {
 public:
  std::string placeholder(const std::string& marker);

  // Puts the markers in their places, as not quoted.
  void resolve(jinja::Rendering& prompt) const;

 private:
  std::string prefix_;  // random, so that no user's text has it
  std::vector<std::string> markers_;
};

// Rewrites what the template would refuse or lose. Calls that it cannot render at all become text, with placeholders.
OrderedJson adapt_calls(OrderedJson messages, const TemplateSupport& support, MarkerPlaceholders& placeholders);

// Whether it is the assistant's, with neither text nor calls.
bool is_empty_answer(const OrderedJson& message);

// As Python's json.dumps() writes it, which is what models have seen.
std::string spaced_json(const OrderedJson& value);

}  // namespace tarn::tools
