#include "app/table/prompt_template.h"

#include <cctype>
#include <optional>

#include "core/strings.h"

namespace tarn::table {
namespace {

bool looks_like_name(std::string_view text) {
  const auto is_letter_or_digit = [](unsigned char c) { return std::isalnum(c) != 0 || c >= 0x80; };
  return text.find_first_of(R"(":,;|=<>[]\)") == std::string_view::npos && trim(text) != "…" &&
         std::ranges::any_of(text, is_letter_or_digit);
}

// What stands between the braces, if the text starts with a pair on one line that has no others inside.
std::optional<std::string_view> braced_text_at(std::string_view text) {
  if (!text.starts_with('{')) return {};
  const size_t end = text.find_first_of("{}\n", 1);
  if (end == std::string_view::npos || text[end] != '}') return {};
  return text.substr(1, end - 1);
}

bool begins_like_a_column(std::string_view text, std::span<const std::string> header) {
  constexpr Index kTellingLetters = 4;
  const std::string folded = folded_name(text);
  return std::ranges::any_of(
      header, [&](const std::string& name) { return common_prefix(folded, folded_name(name)) >= kTellingLetters; });
}

}  // namespace

PromptTemplate::PromptTemplate(std::string_view text, std::span<const std::string> header) {
  std::vector<bool> is_doubled;  // for each brace that is open, so that the }} of nested JSON stays as it is
  while (!text.empty()) {
    if (const std::optional<std::string_view> name = braced_text_at(text); name && !trim(*name).empty()) {
      if (looks_like_name(*name) || !columns_named(header, *name).empty()) {
        add_placeholder(trim(*name));
        text.remove_prefix(name->size() + 2);
        continue;
      }
      if (begins_like_a_column(*name, header)) near_misses_.emplace_back(*name);
    }
    bool is_escape = text.starts_with("{{");
    if (text[0] == '{') is_doubled.push_back(is_escape);
    if (text[0] == '}' && !is_doubled.empty()) {
      is_escape = is_doubled.back() && text.starts_with("}}");
      is_doubled.pop_back();
    }
    text_ += text[0];
    text.remove_prefix(is_escape ? 2 : 1);
  }
}

void PromptTemplate::add_placeholder(std::string_view name) {
  const size_t index = std::ranges::find(names_, name) - names_.begin();
  if (index == names_.size()) names_.emplace_back(name);
  placeholders_.push_back({text_.size(), index});
}

std::vector<std::string> PromptTemplate::names_missing_from(std::span<const std::string> header) const {
  std::vector<std::string> missing = names_;
  std::erase_if(missing, [&](const std::string& name) { return !columns_named(header, name).empty(); });
  return missing;
}

std::string PromptTemplate::render(std::span<const std::string> cells) const {
  std::string prompt;
  size_t copied = 0;
  for (const auto& [offset, name] : placeholders_) {
    prompt.append(text_, copied, offset - copied).append(cells[name]);
    copied = offset;
  }
  return prompt.append(text_, copied);
}

std::string template_naming(std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names) text += '{' + name + '}';
  return text;
}

}  // namespace tarn::table
