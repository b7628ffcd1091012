#include "app/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <cctype>
#include <filesystem>
#include <utility>

#include "app/cli/outline.h"
#include "core/strings.h"

namespace tarn::cli {
namespace {

// A flag with its value, or one positional argument.
struct Argument {
  std::vector<std::string> words;
  bool is_positional = false;
  const CLI::Option* option = nullptr;  // null also for a flag that the command does not have
  bool follows_double_dash = false;
};

bool takes_value(const CLI::Option* option) { return option != nullptr && option->get_items_expected_min() > 0; }

// The option that a word names, or that ends a cluster of letters such as -qt4, and whether a value is in the word.
std::pair<const CLI::Option*, bool> find_option(const CLI::App& command, const std::string& word) {
  if (word.starts_with("--")) return {command.get_option_no_throw(word.substr(0, word.find('='))), contains(word, '=')};
  const CLI::Option* option = nullptr;
  for (size_t i = 1; i < word.size(); ++i) {
    option = command.get_option_no_throw({'-', word[i]});
    if (option == nullptr || takes_value(option)) return {option, i + 1 < word.size()};
  }
  return {option, false};
}

// A prompt may be "-5 squared?" or "- milk", while "--tmep" is a mistake.
bool looks_like_flag(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  return word.starts_with('-') && name.find_first_of(kWhiteSpace) == std::string_view::npos &&
         (word.size() == 1 || std::isdigit(static_cast<unsigned char>(word[1])) == 0);
}

// Takes one from the back of `rest`. A flag's value is never looked into: a prompt may well be "-np".
Argument take_argument(const CLI::App& command, std::vector<std::string>& rest) {
  const auto take = [&] {
    std::string last = std::move(rest.back());
    rest.pop_back();
    return last;
  };
  std::string word = take();
  if (!word.starts_with('-')) return {{word}, true};
  const size_t name_size = std::min(word.find('='), word.size());
  if (const auto form = kShortForms.find(word.substr(0, name_size)); form != kShortForms.end())
    word.replace(0, name_size, form->second);
  const auto [option, has_value] = find_option(command, word);
  if (option == nullptr) return {{word}, !looks_like_flag(word)};

  Argument argument = {{word}, false, option};
  if (has_value && takes_value(option) && word.starts_with("--") && word.find('=') == word.size() - 1) {
    argument.words = {word.substr(0, word.size() - 1), ""};  // for "--flag=", CLI11 would take the next word
  } else if (!has_value && !rest.empty()) {
    // A value that may be left out is known by being one of those suggested.
    const std::string optional_values = flag_of(*option).suggestions;
    const std::string value = ascii_lower(rest.back());
    if (takes_value(option) || (!value.empty() && contains(split(optional_values, ' '), value)))
      argument.words.push_back(take());
  }
  return argument;
}

std::vector<Argument> split_arguments(const CLI::App& command, std::vector<std::string> words) {
  std::vector<Argument> arguments;
  std::ranges::reverse(words);
  while (!words.empty() && words.back() != "--") arguments.push_back(take_argument(command, words));
  if (!words.empty()) words.pop_back();
  for (; !words.empty(); words.pop_back()) arguments.push_back({{words.back()}, true, nullptr, true});
  return arguments;
}

// A shell turns `-f *.txt` into one flag and many files.
bool continues_file_list(const Argument& before, const std::string& word) {
  std::error_code ignored;
  return before.option != nullptr && flag_of(*before.option).kind == "FILE" &&
         before.option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll &&
         std::filesystem::is_regular_file(word, ignored);
}

// In order, to the options that may be positional and were not given as flags. A text takes a run of words.
void assign_positionals(const CLI::App& command, std::vector<Argument>& arguments) {
  const std::vector<const CLI::Option*> open = command.get_options([&](const CLI::Option* option) {
    return !flag_of(*option).positional.empty() && std::ranges::count(arguments, option, &Argument::option) == 0;
  });
  const auto as_flag = [](const CLI::Option* option, const std::string& value) {
    return Argument{{flag_of(*option).names.back(), value}, false, option};
  };
  auto next = open.begin();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is_positional) continue;
    std::string value = arguments[i].words[0];
    const bool awaits_path = next != open.end() && flag_of(**next).takes_path();
    if (!awaits_path && i > 0 && continues_file_list(arguments[i - 1], value)) {
      arguments[i] = as_flag(arguments[i - 1].option, value);
    } else if (next != open.end()) {
      while (!awaits_path && i + 1 < arguments.size() && arguments[i + 1].is_positional) {
        value += " " + arguments[i + 1].words[0];
        arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(i) + 1);
      }
      arguments[i] = as_flag(*next++, value);
    }
  }
}

}  // namespace

std::vector<std::string> normalize_arguments(const CLI::App& command, std::vector<std::string> words) {
  std::vector<Argument> arguments = split_arguments(command, std::move(words));
  assign_positionals(command, arguments);
  std::vector<std::string> normal;
  bool has_ended_flags = false;
  for (const Argument& argument : arguments) {
    if (argument.follows_double_dash && !std::exchange(has_ended_flags, true)) normal.emplace_back("--");
    normal.insert(normal.end(), argument.words.begin(), argument.words.end());
  }
  return normal;
}

}  // namespace tarn::cli
