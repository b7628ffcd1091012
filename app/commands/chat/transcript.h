#pragma once

#include <string>
#include <string_view>

#include "core/ordered_json.h"

// A conversation in Markdown, for people to read. It cannot be loaded.
namespace tarn::chat {

std::string transcript_of(const OrderedJson& messages, const std::string& model);

// Whether tarn wrote this text.
bool is_transcript(std::string_view text);

}  // namespace tarn::chat
