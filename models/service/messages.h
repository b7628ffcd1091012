#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "models/io/common/user_json.h"
#include "models/text/chat/message.h"
#include "models/text/chat/reasoning_parser.h"

// Chat messages in OpenAI's format.
namespace tarn {

// Throws unless this is a list of messages, each with a role and content.
void check_messages(const OrderedJson& messages);

// Checks the messages, and joins any content that is a list of text parts, since most templates take only a string.
OrderedJson join_content_parts(OrderedJson messages);

// The messages as this chat template expects them. Templates are written for transformers, where content is a string,
// a tool call's arguments are an object, and few know the role "developer".
OrderedJson normalize_messages(OrderedJson messages, std::string_view template_source);

// Removes the last of these normalized messages, and returns its text. Throws unless it is the assistant's, with no
// calls.
std::string take_last_answer(OrderedJson& messages);

OrderedJson make_message(std::string_view role, std::string_view content);
OrderedJson assistant_message(const ReasoningParser::Text& text);

}  // namespace tarn
