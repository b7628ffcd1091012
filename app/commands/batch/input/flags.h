#pragma once

#include "app/cli/flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/batch/input/source.h"

namespace tarn::batch {

// A file of requests or a table, and how to read it.
struct InputFlags {
  // `help` is for -i.
  void define_input(const cli::Flags& flags, const std::string& help);

  // From -p or -f.
  std::optional<std::string> read_prompt_template(const cli::TextFlags& flags) const;

  // With a template, a .txt file is a table, as Excel's "Unicode text" is.
  SourceOptions source(const std::optional<std::string>& prompt_template) const;

  std::string input;
  std::string encoding;
  bool text = false;
};

}  // namespace tarn::batch
