#pragma once

#include <map>
#include <memory>
#include <span>

#include "app/cli/flags.h"
#include "app/cli/outline.h"
#include "app/terminal/interrupt.h"
#include "core/function_ref.h"

namespace tarn::cli {

class CommandLine;

// One of tarn's commands. It owns its flags, and the values that they are parsed into.
class Command {
 public:
  struct Description {
    std::string name;
    std::string summary;
    std::vector<std::string> examples;
  };

  virtual ~Command() = default;

  virtual Description describe() const = 0;
  virtual void define(const Flags& flags) = 0;
  virtual ExitStatus run(const CommandLine& command_line) = 0;
};

using MakeCommand = std::unique_ptr<Command> (*)();

// The flags that were given, each with its value, by their headings in the help.
using GivenFlags = std::map<std::string, std::vector<std::string>>;

// For flags that are not on the command line itself. One may override another without a warning. Throws a UsageError.
GivenFlags parse_flags(FunctionRef<void(const Flags&)> define, std::vector<std::string> words);

// The program's arguments, and the commands that they choose from.
class CommandLine {
 public:
  CommandLine(std::span<const MakeCommand> makers, std::vector<std::string> arguments);
  ~CommandLine();

  // The chosen command, with its flags filled in. Null if only help or the version was asked for, and has been printed.
  Command* parse();

  const std::vector<std::string>& arguments() const { return arguments_; }

  // After parse().
  GivenFlags given_flags() const;

  // Of the program, with the flags of every command.
  Outline outline() const;

 private:
  // CLI11 compares each new flag with all the others, so only the commands that are needed get theirs.
  Command& define_flags(CLI::App& subcommand);

  std::span<const MakeCommand> makers_;
  std::vector<std::string> arguments_;
  std::map<std::string, std::unique_ptr<Command>> commands_;  // by name
  std::unique_ptr<CLI::App> app_;
};

}  // namespace tarn::cli
