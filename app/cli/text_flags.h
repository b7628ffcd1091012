#pragma once

#include "app/cli/flags.h"
#include "models/service/request.h"

namespace tarn::cli {

// A text, and how to tokenize it.
struct TextFlags {
  void define(const Flags& flags);
  // For a command whose texts come from elsewhere.
  void define_tokenizing(const Flags& flags);
  // A flag that gives token ids in place of the text.
  void define_ids(const Flags& flags, const std::string& name, const std::string& help);

  // -p, else -f, else standard input, byte for byte.
  std::string read() const;
  TokenizerOptions tokenizer_options() const { return {special, !no_bos}; }

  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::vector<Token>> ids;
  bool special = false;
  bool no_bos = false;
};

}  // namespace tarn::cli
