#pragma once

#include "core/function_ref.h"
#include "models/tools/template_support.h"
#include "models/tools/tool_set.h"

namespace tarn::tools {

// Whether the roles take turns, with nothing but text, which leaves nothing to rewrite.
bool is_plain_conversation(const OrderedJson& messages);

// Renders a conversation as clients send it, once all that this template would refuse or lose has been rewritten. The
// tools are offered to the template, or else described in the system prompt.
//
// `variables` has the messages, whose content is a string or null.
jinja::Rendering render_adapted(const ChatTemplate& chat_template, const TemplateSupport& support,
                                OrderedJson variables, const std::vector<Tool>& tools, const std::tm& date);

// If both fail, it throws the first error, which is about the request as it was given.
jinja::Rendering render_or_retry(FunctionRef<jinja::Rendering()> render, FunctionRef<jinja::Rendering()> retry);

}  // namespace tarn::tools
