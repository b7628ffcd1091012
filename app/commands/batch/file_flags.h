#pragma once

#include "app/cli/flags.h"
#include "app/commands/batch/input/flags.h"
#include "core/error.h"

namespace tarn::batch {

// The input and the output, as `batch` and `merge` both take them.
struct FileFlags : InputFlags {
  void define(const cli::Flags& flags) {
    const cli::Flags group = flags.under("Files");
    define_input(
        group,
        "A table, or requests as JSON lines, a JSON array, or a .txt file with a prompt a line; - is standard input");
    flags.require("-i");
    group.option("-o,--output", "FILE", output, cli::any_text(),
                 "Answers, as a .csv or .tsv table, or else as JSON lines; - is standard output");
    group.flag("--overwrite", overwrite, "Discard what the output holds");
  }

  void check_output(bool prints_json) const {
    if (prints_json && output == "-")
      throw UsageError("--json and -o - would both write to standard output", "drop one");
  }

  std::string output;
  bool overwrite = false;
};

}  // namespace tarn::batch
