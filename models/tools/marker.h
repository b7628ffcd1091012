#pragma once

#include <string>
#include <string_view>
#include <vector>

// The fixed texts around a tool call, such as <tool_call>, and how to match them in text that is still being generated.
namespace tarn::tools {

// The ways to spell a marker, the usual one first. A space or a newline stands for any white space or none, and so does
// `~` where the usual spelling has none. `*` stands for a call's id.
using Marker = std::vector<std::string_view>;

inline constexpr std::string_view kAnySpace = " \n~";
inline constexpr char kAnyId = '*';

// One of a marker's spellings as a model usually writes it.
std::string written(std::string_view spelling);

// Whether a text begins with something, or may once there is more of it.
enum class Match { kNo, kMaybe, kYes };

// Each removes what it has matched, and only with kYes.
Match take_literal(std::string_view& text, std::string_view literal);
Match take_any(std::string_view& text, const Marker& marker);

}  // namespace tarn::tools
