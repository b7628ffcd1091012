#pragma once

#include <nlohmann/json.hpp>

#include "app/terminal/streams.h"
#include "models/io/common/json_file.h"
#include "models/text/chat/reasoning_parser.h"

// JSON that users write. The order of its keys is kept.
namespace tarn {

// Throws with the place of the fault.
JsonOutput parse_user_json(std::string_view text);

// From a file in any usual encoding.
JsonOutput read_user_json(const std::string& path);

// Throws unless this is a list of messages in OpenAI's format.
void check_messages(const JsonOutput& messages);

// The same, and joins any content that is a list of text parts, since most templates take only a string.
JsonOutput plain_messages(JsonOutput messages);

inline JsonOutput make_message(std::string_view role, std::string_view content) {
  return {{"role", role}, {"content", content}};
}

inline JsonOutput message_of(const ReasoningParser::Text& text) {
  JsonOutput message = make_message("assistant", text.answer);
  if (!text.reasoning.empty()) message["reasoning_content"] = text.reasoning;
  return message;
}

inline bool is_system(const JsonOutput& message) {
  return message["role"] == "system" || message["role"] == "developer";
}

}  // namespace tarn
