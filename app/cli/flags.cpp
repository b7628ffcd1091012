#include "app/cli/flags.h"

#include <CLI/CLI.hpp>

#include "core/log.h"

namespace tarn::cli {

void Flags::action(const std::string& names, const std::string& kind, const Parser<void>& store,
                   const std::string& help, Repeat repeat) const {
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
  CLI::Option* added = command_.add_option(names, store_each, help);
  added->type_name(kind + kBeforeSuggestions + store.suggestions)->group(heading_);
  switch (repeat) {
    case Repeat::kLastWins: added->take_last(); break;
    case Repeat::kEachCounts: added->take_all(); break;
    case Repeat::kJoinedByCommas: added->join(','); break;
  }
}

void Flags::flag(const std::string& names, bool& target, const std::string& help) const {
  command_.add_flag(names, target, help)->group(heading_);
}

void Flags::flag(const std::string& names, std::function<void()> act, const std::string& help) const {
  command_.add_flag_callback(names, std::move(act), help)->group(heading_);
}

void Flags::argument(const std::string& name, std::string& target, const std::string& suggestions,
                     const std::string& help) const {
  command_.add_option(name, target, help)->type_name(name + kBeforeSuggestions + suggestions);
}

void Flags::arguments(const std::string& name, std::vector<std::string>& target, const std::string& help) const {
  command_.add_option(name, target, help);
}

void Flags::ignore(const std::string& names, const std::string& warning, const std::string& optional_values) const {
  CLI::Option* added = command_.add_option(names)->group("")->take_last();
  added->each([warning](const std::string& /*value*/) { log::warn("{}", warning); });
  if (!optional_values.empty())
    added->expected(0, 1)->default_str("on")->type_name(kBeforeSuggestions + optional_values);
}

void Flags::require(const std::string& name) const { command_.get_option(name)->required(); }

// CLI11's own positionals would take a word that comes before the flag of another, as in `run PROMPT -m MODEL`.
void Flags::positional(const std::string& name, const std::string& label) const {
  command_.get_option(name)->option_text(label);
}

void Flags::hide(const std::string& name) const { command_.get_option(name)->group(""); }

void Flags::exclude(const std::string& name, std::initializer_list<const char*> others) const {
  for (const char* other : others) command_.get_option(name)->excludes(other);
}

void Flags::explain(const std::string& text) const { command_.footer(text + "\n" + command_.get_footer()); }

}  // namespace tarn::cli
