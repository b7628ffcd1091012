#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"

// From a flag's text to its value, with errors that say what would do.
namespace tarn::cli {

// Throws a UsageError.
template <class T>
struct Parser : std::function<T(const std::string&)> {
  using std::function<T(const std::string&)>::function;

  Parser suggesting(const std::string& words) const {
    Parser copy = *this;
    copy.suggestions = words;
    return copy;
  }

  std::string suggestions;  // for a shell to complete, with spaces between them
};

inline constexpr Index kMaxTokens = Index{1} << 30;  // for any flag that counts them

inline Parser<std::string> any_text() { return std::identity{}; }

// A text for the model. If it is the name of a file, the user probably meant `file_flag`.
inline Parser<std::string> literal_text(const std::string& subject, const std::string& file_flag) {
  return [=](const std::string& text) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(text, ignored))
      log::warn("{} is just the name '{}'; to read that file, use {}", subject, text, file_flag);
    return text;
  };
}

template <class T>
Parser<T> number(T lowest, T highest) {
  return [=](const std::string& text) {
    const std::optional<T> value = number_in<T>(text);
    if (value && *value >= lowest && *value <= highest) return *value;
    throw UsageError(fmt::format("'{}' will not do", text),
                     fmt::format("give a whole number from {} to {}", lowest, highest));
  };
}

template <class T>
Parser<T> one_of(const std::vector<std::pair<std::string, T>>& choices) {
  const std::string names = list_names(choices, &std::pair<std::string, T>::first);
  const Parser<T> parse = [=](const std::string& text) {
    for (const auto& [name, value] : choices) {
      if (name == ascii_lower(text)) return value;
    }
    throw UsageError(fmt::format("'{}' is unknown", text), "choose from " + names);
  };
  return parse.suggesting(replace_all(names, ",", ""));
}

inline Parser<DType> kv_type() {
  using enum DType;
  return one_of<DType>({{"f32", kF32}, {"f16", kF16}, {"q8", kQ8_0}, {"q4", kQ4_0}, {"q8_0", kQ8_0}, {"q4_0", kQ4_0}});
}

// As the flags spell it.
inline std::string_view kv_type_name(DType type) {
  const std::string_view name = layout_of(type).name;
  return name.substr(0, name.find('_'));
}

// With commas between the items, and perhaps one after the last.
template <class T>
Parser<std::vector<T>> list_of(const Parser<T>& parse) {
  const Parser<std::vector<T>> parse_all = [=](const std::string& text) {
    std::vector<T> values;
    for (const std::string_view item : split(std::string_view(text).substr(0, text.size() - text.ends_with(',')), ','))
      values.push_back(parse(std::string(trim(item))));
    return values;
  };
  return parse_all.suggesting(parse.suggestions);
}

}  // namespace tarn::cli
