#include "app/commands/batch/input/flags.h"

#include "app/terminal/streams.h"
#include "core/text_file.h"

namespace tarn::batch {

void InputFlags::define_input(const cli::Flags& flags, const std::string& help) {
  const cli::Parser<std::string> path = [](const std::string& name) {
    if (name.empty()) throw Error("-i is empty", "give it the path of a file");
    return name;
  };
  flags.option("-i,--input", "FILE", input, path, help);
  flags.flag("--text", text, "Read the input as a prompt a line, whatever its name");
  const cli::Parser<std::string> known_encoding = [](const std::string& name) {
    const TextDecoder trial(name);
    return name;
  };
  flags.option("--encoding", "NAME", encoding, known_encoding.suggesting("windows-1252 macintosh shift_jis gb18030"),
               "The input's, by iconv's name, if it is not UTF-8 or UTF-16");
}

std::optional<std::string> InputFlags::read_prompt_template(const cli::TextFlags& flags) const {
  if (flags.prompt) {
    require_text(*flags.prompt, "--prompt");
    return replace_all(*flags.prompt, "\\n", "\n");
  }
  if (!flags.file) return {};
  if (flags.file == "-" && input == "-")
    throw UsageError("-f and -i would both read standard input", "give one of them a file");
  std::string contents = read_text_file(*flags.file);
  if (contents.ends_with('\n')) contents.pop_back();  // an editor's, and not the writer's
  return contents;
}

SourceOptions InputFlags::source(const std::optional<std::string>& prompt_template) const {
  return {input, text || (!prompt_template && ascii_lower(input).ends_with(".txt")), encoding, prompt_template};
}

}  // namespace tarn::batch
