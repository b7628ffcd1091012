#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/ordered_json.h"

// One chat message in OpenAI's format.
namespace tarn {

// Clients send earlier reasoning under any of these.
inline constexpr std::array kReasoningKeys = {"reasoning_content", "thinking", "reasoning"};

inline bool is_system(const OrderedJson& message) {
  return message["role"] == "system" || message["role"] == "developer";
}

// `content` is a string, or else counts as an empty one.
inline void append_paragraph(OrderedJson& content, std::string_view text) {
  if (!content.is_string()) content = "";
  auto& whole = content.get_ref<std::string&>();
  whole.append(whole.empty() || text.empty() ? "" : "\n\n").append(text);
}

}  // namespace tarn
