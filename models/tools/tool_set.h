#pragma once

#include <nlohmann/json.hpp>

#include "core/ordered_json.h"
#include "models/tools/call_format.h"

namespace tarn {

// Whether the model may, must or must not call a tool.
struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired };

  Mode mode = Mode::kAuto;
  std::vector<std::string> names = {};  // the tools that it may call; empty is all
  bool parallel = true;                 // it may call several in one answer
};

namespace tools {

inline constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

struct Tool {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
  std::string name;
  std::string description;
  OrderedJson parameters;  // the schema of an object
  bool is_strict;          // all of the schema must be enforced
  std::string place;       // in the request, for errors
};

// Checks tools in OpenAI's format, or null, and the choice among them.
std::vector<Tool> read_tools(const OrderedJson& tools, const ToolChoice& choice);

// What one answer may call, and how.
struct ToolSet {
  // Keeps those of the tools that the choice allows.
  ToolSet(const CallFormat& call_format, std::vector<Tool> all, const ToolChoice& choice);

  const CallFormat* format;
  std::vector<Tool> tools;
  bool is_required;
  bool is_parallel;
};

}  // namespace tools
}  // namespace tarn
