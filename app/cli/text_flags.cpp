#include "app/cli/text_flags.h"

#include <limits>

#include "app/terminal/streams.h"

namespace tarn::cli {

void TextFlags::define(const Flags& flags) {
  const Flags text = flags.under("Text");
  text.option("-p,--prompt", "TEXT", prompt, literal_text("the text", "-f"), "The text itself");
  text.option("-f,--file", "FILE", file, any_text(), "A file with the text; - is standard input");
  flags.exclude("-p", {"-f"});
  define_tokenizing(flags);
}

void TextFlags::define_tokenizing(const Flags& flags) {
  const Flags text = flags.under("Text");
  text.flag("--special", special, "Treat control tokens, such as <|im_end|>, as tokens and not as text");
  text.flag("--no-bos", no_bos, "Do not start with BOS, even if the vocabulary asks for it");
}

void TextFlags::define_ids(const Flags& flags, const std::string& name, const std::string& help) {
  flags.under("Text").option(name, "ID,…", ids, list_of(number(0, std::numeric_limits<Token>::max())), help);
  flags.exclude(name, {"-p", "-f"});
}

std::string TextFlags::read() const {
  if (prompt) return *prompt;
  if (!file && input_is_terminal()) throw UsageError("there is no text", "give -p TEXT or -f FILE, or pipe it in");
  return read_input(file.value_or("-"));
}

}  // namespace tarn::cli
