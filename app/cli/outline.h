#pragma once

#include <map>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace tarn::cli {

// Flags of llama.cpp's that CLI11 would read as clusters of letters, with their long forms.
inline const std::map<std::string, std::string> kShortForms = {
    {"-hf", "--model"},         {"-ub", "--ubatch-size"},         {"-np", "--parallel"},   {"-ctk", "--cache-type-k"},
    {"-ctv", "--cache-type-v"}, {"-ngl", "--n-gpu-layers"},       {"-fa", "--flash-attn"}, {"-sys", "--system-prompt"},
    {"-md", "--model-draft"},   {"-sysf", "--system-prompt-file"}};

// What help, the manual and the shells' scripts are made from, so that none can differ from what is parsed.
struct Outline {
  struct Flag {
    std::vector<std::string> names;  // none for an argument that is only positional
    std::string kind;                // of its value; empty if it takes none
    std::string suggestions;         // for that value, with spaces between them
    std::string help;
    std::string positional;  // the value's name in the usage line, if it may come without the flag

    // As in "-m, -hf, --model MODEL".
    std::string label() const;
    bool takes_path() const;
    bool may_be_positional() const { return names.empty() || !positional.empty(); }
    bool operator==(const Flag&) const = default;
  };

  struct Section {
    std::string heading;
    std::vector<Flag> flags;
  };

  std::vector<Flag> all_flags() const;

  std::string name;
  std::string summary;
  std::string usage;
  std::vector<Section> sections;
  std::string footer;  // laid out already: blocks with a heading each, and a blank line between them
  std::vector<Outline> commands;
};

Outline::Flag flag_of(const CLI::Option& option);

// Of the program, or of one command.
Outline outline_of(const CLI::App& app);

std::string help_text(const Outline& outline);

}  // namespace tarn::cli
