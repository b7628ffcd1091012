#pragma once

#include "app/cli/flags.h"
#include "app/commands/batch/input/source.h"

namespace tarn::batch {

// The input and the output, as `batch` and `merge` both take them.
struct FileFlags {
  void define(const cli::Flags& flags) {
    const cli::Flags group = flags.under("Files");
    group.option("-i,--input", "FILE", input, cli::any_text(),
                 "A table, or requests as JSON lines, a JSON array, or a .txt file with a prompt a line; - is standard "
                 "input");
    flags.require("-i");
    group.flag("--text", text, "Read the input as a prompt a line, whatever its name");
    const cli::Parser<std::string> known_encoding = [](const std::string& name) {
      const TextDecoder trial(name);
      return name;
    };
    group.option("--encoding", "NAME", encoding, known_encoding.suggesting("windows-1252 macintosh shift_jis gb18030"),
                 "The input's, by iconv's name, if it is not UTF-8 or UTF-16");
    group.option("-o,--output", "FILE", output, cli::any_text(),
                 "Answers, as a .csv or .tsv table, or else as JSON lines; - is standard output");
    group.flag("--overwrite", overwrite, "Discard what the output holds");
  }

  // With a template, a .txt file is a table, as Excel's "Unicode text" is.
  SourceOptions source(const std::optional<std::string>& prompt_template) const {
    return {input, text || (!prompt_template && ascii_lower(input).ends_with(".txt")), encoding, prompt_template};
  }

  std::string input;
  std::string encoding;
  std::string output;
  bool text = false;
  bool overwrite = false;
};

}  // namespace tarn::batch
