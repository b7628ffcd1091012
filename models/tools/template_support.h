#pragma once

#include "models/text/chat/chat_template.h"
#include "models/tools/call_format.h"

namespace tarn::tools {

// A chat template's capabilities, found by rendering probe conversations and searching the output for their text.
struct TemplateSupport {
  TemplateSupport(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  const CallFormat* format;
  std::vector<Token> markers;  // the format's control tokens

  // Each is true if the template renders such a message, and neither raises an error nor leaves it out.
  bool first_system;
  bool later_system;
  bool repeated_roles;
  bool empty_answer;  // as when a model is cut off in its reasoning
  bool calls;
  bool results;
  bool several_calls;  // in one message
  bool any_id;
  bool text_with_calls;  // and reasoning; it may leave them out, but not put the text after the results
  bool user_after_result;

  bool drops_later_system;  // with no error
};

}  // namespace tarn::tools
