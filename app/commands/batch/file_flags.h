#pragma once

#include "app/cli/flags.h"
#include "app/commands/batch/input/input.h"

namespace tarn::batch {

// The input and the output, as `batch` and `merge` both take them.
struct FileFlags {
  void define(const cli::Flags& flags) {
    const cli::Flags group = flags.under("Files");
    group.option("-i,--input", "FILE", input, cli::any_text(),
                 "Requests, as JSON lines, a JSON array, or a .txt file with a prompt a line; - is standard input");
    flags.require("-i");
    group.flag("--text", text, "Read the input as a .txt file, whatever its name");
    group.option("-o,--output", "FILE", output, cli::any_text(), "Answers, as JSON lines; - is standard output");
    group.flag("--overwrite", overwrite, "Discard what the output holds");
  }

  Source source(Shard shard = {}) const { return {input, text || ascii_lower(input).ends_with(".txt"), shard}; }

  std::string input;
  std::string output;
  bool text = false;
  bool overwrite = false;
};

}  // namespace tarn::batch
