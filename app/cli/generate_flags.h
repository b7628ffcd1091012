#pragma once

#include "app/cli/draft_flags.h"
#include "app/cli/flags.h"
#include "models/service/input_processor.h"

namespace tarn::cli {

// How to prompt a model, and how it is to answer.
struct GenerateFlags {
  void define(const Flags& flags);
  // Only those that change the prompt.
  void define_template(const Flags& flags);
  // A further one, for a command that streams its answer.
  void define_rendering(const Flags& flags);

  // Reads --chat-template-file, if it is given.
  std::optional<TemplateOverride> read_template() const;

  Settings settings;
  std::optional<std::string> system_prompt;
  std::optional<std::string> template_file;
  DraftFlags drafts;
  bool raw = false;
  bool stats = false;
  bool no_render = false;
};

// The flag of one setting.
void define_setting(const Flags& flags, const Setting& setting, Settings& settings);

// From a flag's or /set's text. It adds to a list, and a schema may be the name of a file. Throws a UsageError.
void parse_setting(const Setting& setting, const std::string& text, Settings& settings);

}  // namespace tarn::cli
