#pragma once

#include <CLI/CLI.hpp>

#include "core/dtype.h"
#include "core/error.h"
#include "core/strings.h"

// From a flag's text to its value, with errors that say what would do.
namespace tarn::flags {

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

// CLI11 has no other place for the suggestions than in the name of the value's kind, after this.
inline constexpr char kBeforeSuggestions = '|';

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
    throw UsageError(fmt::format("'{}' is unknown", text), fmt::format("choose from {}", names));
  };
  return parse.suggesting(replace_all(names, ",", ""));
}

inline Parser<DType> kv_type() {
  using enum DType;
  return one_of<DType>({{"f32", kF32}, {"f16", kF16}, {"q8", kQ8_0}, {"q4", kQ4_0}, {"q8_0", kQ8_0}, {"q4_0", kQ4_0}});
}

template <class T>
Parser<std::vector<T>> list_of(const Parser<T>& parse, bool several = true) {
  const Parser<std::vector<T>> parse_all = [=](const std::string& text) {
    if (!several) return std::vector<T>{parse(text)};
    std::vector<T> values;
    for (const std::string& item : CLI::detail::split(text, ',')) values.push_back(parse(CLI::detail::trim_copy(item)));
    return values;
  };
  return parse_all.suggesting(parse.suggestions);
}

inline const Parser<std::string> kText = std::identity{};

// Adds one command's options under one heading of its help.
struct Group {
  // `store` is called each time that the option is given.
  CLI::Option* action(const std::string& names, const std::string& kind, const Parser<void>& store,
                      const std::string& help) const {
    const auto store_each = [store, name = names.substr(names.rfind(',') + 1)](const CLI::results_t& texts) {
      try {
        // Newer versions of CLI11 put a marker of their own after a lone "{}".
        const bool is_marked = texts == CLI::results_t{"{}", "%%"};
        std::for_each(texts.begin(), texts.end() - (is_marked ? 1 : 0), store);
      } catch (const UsageError& error) {
        throw UsageError(error.within(name));
      }
      return true;
    };
    return command.add_option(names, store_each, help)
        ->type_name(kind + kBeforeSuggestions + store.suggestions)
        ->group(heading)
        ->take_all();
  }

  template <class Target, class T>
  void option(const std::string& names, const std::string& kind, Target& target, const Parser<T>& parse,
              const std::string& help) const {
    const Parser<void> store = [&target, parse](const std::string& text) { target = parse(text); };
    action(names, kind, store.suggesting(parse.suggestions), help)->take_last();
  }

  void flag(const std::string& names, bool& target, const std::string& help) const {
    command.add_flag(names, target, help)->group(heading);
  }

  CLI::App& command;
  std::string heading = "Options";
};

}  // namespace tarn::flags
