#pragma once

#include <initializer_list>

#include "app/cli/parsers.h"

namespace CLI {
class App;
}

namespace tarn::cli {

// What a flag does when it is given more than once. With kLastWins, a value that is overridden gets a warning.
enum class Repeat { kLastWins, kEachCounts, kJoinedByCommas };

// Where a command declares its flags. It hides CLI11, whose header takes longer to compile than any command.
class Flags {
 public:
  explicit Flags(CLI::App& command, std::string heading = "Options")
      : command_(command), heading_(std::move(heading)) {}

  // Declares under another heading of the help. Without one, the flags are hidden.
  Flags under(std::string heading) const { return Flags(command_, std::move(heading)); }

  // `names` is like "-t,--threads", and `kind` names the value in the help.
  template <class Target, class T>
  void option(const std::string& names, const std::string& kind, Target& target, const Parser<T>& parse,
              const std::string& help, Repeat repeat = Repeat::kLastWins) const {
    const Parser<void> store = [&target, parse](const std::string& text) { target = parse(text); };
    action(names, kind, store.suggesting(parse.suggestions), help, repeat);
  }
  void action(const std::string& names, const std::string& kind, const Parser<void>& store, const std::string& help,
              Repeat repeat = Repeat::kEachCounts) const;

  // These two take no value.
  void flag(const std::string& names, bool& target, const std::string& help) const;
  void flag(const std::string& names, std::function<void()> act, const std::string& help) const;

  // Positional arguments that have no flag. The second takes all that are left.
  void argument(const std::string& name, std::string& target, const std::string& suggestions,
                const std::string& help) const;
  void arguments(const std::string& name, std::vector<std::string>& target, const std::string& help) const;

  // A flag of llama.cpp's that is accepted with a warning. With `optional_values`, it takes one of those or none.
  void ignore(const std::string& names, const std::string& warning, const std::string& optional_values = "") const;

  // For flags that have been declared.
  void require(const std::string& name) const;
  void positional(const std::string& name, const std::string& label) const;  // its value may come without it
  void hide(const std::string& name) const;
  void exclude(const std::string& name, std::initializer_list<const char*> others) const;

  // A block of the help, before the examples.
  void explain(const std::string& text) const;

 private:
  CLI::App& command_;
  std::string heading_;
};

// CLI11 has no other place for a value's suggestions than in the name of its kind, after this.
inline constexpr char kBeforeSuggestions = '|';

}  // namespace tarn::cli
