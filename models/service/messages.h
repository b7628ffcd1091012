#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>

#include "models/io/common/user_json.h"
#include "models/text/chat/message.h"
#include "models/text/chat/reasoning_parser.h"

// Chat messages in OpenAI's format.
namespace tarn {

// Throws unless this is a list of messages, each with a role and content.
void check_messages(const OrderedJson& messages);

// Checks the messages, puts the APIs' roles in lower case, and joins any content that is a list of text parts, since
// most templates take only a string.
OrderedJson plain_messages(OrderedJson messages);

// The messages as this chat template expects them. Templates are written for transformers, where content is a string,
// a tool call's arguments are an object, and few know the role "developer".
OrderedJson normalize_messages(OrderedJson messages, std::string_view template_source);

// Those of these normalized messages that neither the APIs nor the template name, once each.
std::set<std::string> unknown_roles(const OrderedJson& messages, std::string_view template_source);

// Whether the last message has "prefix": true, which is how Mistral's and DeepSeek's APIs ask to continue it.
bool ends_with_prefix(const OrderedJson& messages);

// Removes the last of these normalized messages, and returns its text. Throws unless it is the assistant's, with no
// calls.
std::string take_last_answer(OrderedJson& messages);

OrderedJson make_message(std::string_view role, std::string_view content);
OrderedJson assistant_message(const ReasoningParser::Text& text);

}  // namespace tarn
