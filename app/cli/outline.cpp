#include "app/cli/outline.h"

#include <CLI/CLI.hpp>

#include "app/cli/flags.h"

namespace tarn::cli {
namespace {

std::string usage_of(const CLI::App& app) {
  if (app.get_parent() == nullptr) return "tarn COMMAND [OPTIONS]";
  std::string usage = "tarn " + app.get_name();
  std::string arguments;
  for (const CLI::Option* option : app.get_options()) {
    const Outline::Flag flag = flag_of(*option);
    if (flag.names.empty()) {
      const std::string word = flag.kind + (option->get_items_expected_max() > 1 ? "..." : "");
      arguments += option->get_required() ? " " + word : " [" + word + "]";
    } else if (!flag.positional.empty()) {
      const std::string words = fmt::format("[{}] {}", flag.names.front(), flag.positional);
      usage += option->get_required() ? " " + words : " [" + words + "]";
    } else if (option->get_required()) {
      usage += fmt::format(" {} {}", flag.names.front(), flag.kind);
    }
  }
  return usage + " [OPTIONS]" + arguments;
}

// A label, and beside it a text that is wrapped. After a long label, the text starts on the next line.
std::string help_row(const std::string& label, std::string_view text, size_t indent) {
  constexpr size_t kColumns = 100;
  const auto width = [](std::string_view words) { return replace_all(words, "…", ".").size(); };
  const std::string margin(indent - 1, ' ');
  std::string rows;
  std::string line = fmt::format("  {:<{}}", label, indent - 3);
  if (width(label) + 4 > indent) rows = std::exchange(line, margin).substr(0, label.size() + 2) + "\n";
  for (const std::string_view word : split(text, ' ')) {
    if (width(line) + 1 + width(word) > kColumns) rows += std::exchange(line, margin) + "\n";
    line.append(" ").append(word);
  }
  return rows + line + "\n";
}

}  // namespace

std::string Outline::Flag::label() const {
  return std::string(trim(fmt::format("{} {}", list_names(names, std::identity{}), kind)));
}

bool Outline::Flag::takes_path() const {
  return kind.starts_with("PATH") || contains(std::array{"FILE", "MODEL", "SCHEMA", "SHARD", "TRACE"}, kind);
}

std::vector<Outline::Flag> Outline::all_flags() const {
  std::vector<Flag> all;
  for (const Section& section : sections) all.insert(all.end(), section.flags.begin(), section.flags.end());
  return all;
}

Outline::Flag flag_of(const CLI::Option& option) {
  Outline::Flag flag = {.names = {},
                        .kind = {},
                        .suggestions = {},
                        .help = option.get_description(),
                        .positional = option.get_option_text()};
  for (const std::string& letter : option.get_snames()) flag.names.push_back("-" + letter);
  for (const std::string& word : option.get_lnames()) {
    for (const auto& [short_form, long_form] : kShortForms) {
      if (long_form == "--" + word) flag.names.push_back(short_form);
    }
    flag.names.push_back("--" + word);
  }
  const std::string type = option.get_type_name();
  const size_t end = type.rfind(kBeforeSuggestions);
  if (option.get_items_expected_min() > 0) flag.kind = flag.names.empty() ? option.get_name() : type.substr(0, end);
  if (end != std::string::npos) flag.suggestions = type.substr(end + 1);
  return flag;
}

Outline outline_of(const CLI::App& app) {
  Outline outline = {app.get_name(), app.get_description(), usage_of(app), {}, app.get_footer(), {}};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;                                                       // hidden
    const std::string heading = option->get_group() == "OPTIONS" ? "Options" : option->get_group();  // CLI11 2.5's
    auto section = std::ranges::find(outline.sections, heading, &Outline::Section::heading);
    if (section == outline.sections.end()) section = outline.sections.insert(section, {heading, {}});
    section->flags.push_back(flag_of(*option));
  }
  for (const CLI::App* command : app.get_subcommands({})) outline.commands.push_back(outline_of(*command));
  return outline;
}

std::string help_text(const Outline& outline) {
  std::string text = fmt::format("{}\n\nUsage: {}\n", outline.summary, outline.usage);
  if (!outline.commands.empty()) text += "\nCommands:\n";
  for (const Outline& command : outline.commands) text += help_row(command.name, command.summary, 14);
  if (outline.sections.size() > 2) text += "Defaults are in parentheses.\n";
  for (const Outline::Section& section : outline.sections) {
    text += fmt::format("\n{}:\n", section.heading);
    for (const Outline::Flag& flag : section.flags)
      text += help_row(flag.label(), flag.help, outline.commands.empty() ? 32 : 14);
  }
  return text + "\n" + outline.footer;
}

}  // namespace tarn::cli
