#include "app/commands/commands.h"
#include "app/terminal/streams.h"
#include "core/strings.h"

namespace tarn {
namespace {

// Where there are no words, bash offers files.
constexpr std::string_view kBashScript = R"script(_tarn() {{
  local words= first=1
  while ((first < COMP_CWORD)) && [[ ${{COMP_WORDS[first]}} == -[qv] ]]; do ((++first)); done
  case "${{COMP_WORDS[first]}} ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{}  esac
  ((COMP_CWORD > first)) || words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}")
}}
complete -o default -F _tarn tarn
)script";

// It works both as a file on fpath and when it is sourced.
constexpr std::string_view kZshScript = R"script(#compdef tarn
_tarn() {{
  if ((CURRENT == 2)); then
    local -a names=({})
    _describe command names
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _tarn ]]; then _tarn "$@"; else compdef _tarn tarn; fi
)script";

std::string bash_script(const cli::Outline& program) {
  std::string names;
  std::string cases;
  for (const cli::Outline& command : program.commands) {
    names += command.name + " ";
    std::string words;
    bool takes_files = false;
    for (const cli::Outline::Flag& flag : command.all_flags()) {
      std::string patterns;
      for (const std::string& name : flag.names) {
        words += name + " ";
        patterns += fmt::format("{}'{} {}'", patterns.empty() ? "" : " | ", command.name, name);
      }
      takes_files = takes_files || (flag.may_be_positional() && flag.takes_path());
      if (flag.names.empty()) {
        words += flag.suggestions + " ";
      } else if (!flag.kind.empty()) {
        cases += fmt::format("    {}) words='{}' ;;\n", patterns, flag.suggestions);
      }
    }
    cases += fmt::format("    '{} '*) {}words='{}' ;;\n", command.name,
                         takes_files ? "[[ ${COMP_WORDS[COMP_CWORD]} == -* ]] && " : "", trim(words));
  }
  return fmt::format(kBashScript, cases, names);
}

// For one field of a specification that stands between single quotes.
std::string zsh_field(std::string_view text) {
  std::string escaped(text);
  for (const char* special : {"\\", "[", "]", ":"})
    escaped = replace_all(escaped, special, fmt::format("\\{}", special));
  return replace_all(escaped, "'", R"('\'')");
}

std::string zsh_specifications(const cli::Outline::Flag& flag) {
  const std::string action = flag.takes_path()          ? "_files"
                             : flag.suggestions.empty() ? " "
                                                        : "(" + flag.suggestions + ")";
  const std::string value = flag.kind.empty() ? "" : fmt::format(":{}:{}", zsh_field(flag.kind), action);
  std::string text;
  if (flag.may_be_positional()) {
    const bool is_one_word = flag.names.empty() ? !flag.suggestions.empty() : flag.takes_path();
    text = fmt::format(" \\\n      '{}{}'", is_one_word ? "" : "*", value);
  }
  for (const std::string& name : flag.names)
    text += fmt::format(" \\\n      '*{}[{}]{}'", name, zsh_field(flag.help), value);
  return text;
}

std::string zsh_script(const cli::Outline& program) {
  std::string names;
  std::string cases;
  for (const cli::Outline& command : program.commands) {
    names += fmt::format("\n      '{}:{}'", command.name, zsh_field(command.summary));
    cases += fmt::format("    {}) _arguments", command.name);
    for (const cli::Outline::Flag& flag : command.all_flags()) cases += zsh_specifications(flag);
    cases += " ;;\n";
  }
  return fmt::format(kZshScript, names, cases);
}

class CompletionCommand final : public cli::Command {
  Description describe() const override {
    return {"completion",
            "A script that completes tarn's commands and flags in a shell",
            {"source <(tarn completion bash)"}};
  }

  void define(const cli::Flags& flags) override {
    flags.argument("SHELL", shell_, "bash zsh", "bash or zsh");
    flags.require("SHELL");
  }

  ExitStatus run(const cli::CommandLine& command_line) override {
    if (shell_ != "bash" && shell_ != "zsh")
      throw UsageError(fmt::format("'{}' is not a shell that tarn knows", shell_), "choose from bash, zsh");
    write_output((shell_ == "bash" ? bash_script : zsh_script)(command_line.outline()));
    return kDone;
  }

  std::string shell_;
};

}  // namespace

std::unique_ptr<cli::Command> make_completion_command() { return std::make_unique<CompletionCommand>(); }

}  // namespace tarn
