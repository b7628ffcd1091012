#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/ordered_json.h"

namespace tarn {

inline constexpr const char* kThinkingVariable = "enable_thinking";
inline constexpr const char* kEffortVariable = "reasoning_effort";
inline constexpr std::string_view kNoEffort = "none";

// Whether a template's source has this word in quotes, as it does a role or a level of effort that it knows.
bool template_quotes(std::string_view source, std::string_view word);

// The settings that reach a chat template as variables.
struct TemplateSettings {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
  std::optional<bool> think;
  std::optional<std::string> effort;
  OrderedJson kwargs;  // an object

  bool empty() const { return !think && !effort && kwargs.empty(); }

  // An object, for the template with this source.
  OrderedJson variables(std::string_view source) const;

  // One for each setting that it has no use for.
  std::vector<std::string> warnings(std::string_view source) const;
};

}  // namespace tarn
