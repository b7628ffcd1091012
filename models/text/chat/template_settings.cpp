#include "models/text/chat/template_settings.h"

#include <array>
#include <cctype>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn {
namespace {

constexpr auto kUsualEfforts = std::to_array<std::string_view>({"minimal", "low", "medium", "high", "xhigh", "max"});

bool template_has(std::string_view source, std::string_view text) {
  return source.find(text) != std::string_view::npos;
}

// As a whole name, and not that of a tag: "think" is neither in "enable_thinking" nor in "<think>".
bool template_reads(std::string_view source, std::string_view variable) {
  const auto is_in_name = [&](size_t at) {
    return at < source.size() && (std::isalnum(static_cast<unsigned char>(source[at])) != 0 || source[at] == '_');
  };
  for (size_t at = source.find(variable); at != std::string_view::npos; at = source.find(variable, at + 1)) {
    const bool is_tag = at > 0 && (source[at - 1] == '<' || source[at - 1] == '/');
    if (!is_tag && (at == 0 || !is_in_name(at - 1)) && !is_in_name(at + variable.size())) return true;
  }
  return false;
}

// "default" is llama.cpp's way to leave it to the template.
bool is_effort_level(const std::optional<std::string>& effort) {
  return effort && effort != "default" && effort != kNoEffort;
}

}  // namespace

bool template_quotes(std::string_view source, std::string_view word) {
  return template_has(source, fmt::format("'{}'", word)) || template_has(source, fmt::format(R"("{}")", word));
}

OrderedJson TemplateSettings::variables(std::string_view source) const {
  OrderedJson all = kwargs;
  if (think && !all.contains(kThinkingVariable)) all[kThinkingVariable] = *think;
  if (is_effort_level(effort)) all[kEffortVariable] = *effort;
  if (effort == kNoEffort) {
    all[kThinkingVariable] = false;
    // A template that does not know this level would refuse it, or show the model a word that it was not trained on.
    if (template_quotes(source, kNoEffort)) {
      all[kEffortVariable] = kNoEffort;
    } else if (!template_has(source, kThinkingVariable)) {
      all[kEffortVariable] = "low";
    }
  }
  return all;
}

std::vector<std::string> TemplateSettings::warnings(std::string_view source) const {
  std::vector<std::string> found;
  if (effort == kNoEffort) {
    if (think == true) found.emplace_back("think has no effect while reasoning-effort is none");
  } else if (think && !template_has(source, kThinkingVariable)) {
    found.push_back(fmt::format("think has no effect: this chat template has no such switch{}",
                                *think ? "" : "; reasoning-effort none works without one"));
  }
  if (is_effort_level(effort) && !template_has(source, kEffortVariable)) {
    found.emplace_back(
        "reasoning-effort has no effect: this chat template does not read it; reasoning-budget works with any");
  } else if (is_effort_level(effort) && !contains(kUsualEfforts, *effort) && !template_quotes(source, *effort)) {
    found.push_back(fmt::format(
        "the model may not know the reasoning-effort '{:.40}'; the usual ones are none, low, medium and high",
        escape_controls(*effort)));
  }
  for (const auto& variable : kwargs.items()) {
    if (variable.key() == kThinkingVariable && !variable.value().is_boolean())
      found.emplace_back("the variable 'enable_thinking' is neither true nor false; write it without quotes");
    if (template_reads(source, variable.key())) continue;
    found.push_back(fmt::format("the variable '{:.40}' has no effect: this chat template does not read it",
                                escape_controls(variable.key())));
  }
  return found;
}

}  // namespace tarn
