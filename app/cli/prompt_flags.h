#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/cli/flags.h"

namespace tarn::cli {

// The prompt of `run`, or the first message of `chat`: a text, any number of files, or both.
class PromptFlags {
 public:
  void define(const Flags& flags, const std::string& prompt_help);

  bool is_given() const { return text_ || !paths_.empty(); }

  // A lone file is the prompt. Otherwise the files come first, each under its name, and then the text. If it `is_raw`,
  // nothing is put between them, and they need not be UTF-8.
  std::string read(bool is_raw = false) const;

  // With piped input after the text, or as the whole prompt if none is given.
  std::string read_with_input(bool is_raw) const;

 private:
  std::string name_of(const std::string& path) const;

  std::optional<std::string> text_;
  std::vector<std::string> paths_;
};

// A file's text as it stands before the message that it goes with.
std::string attachment(std::string_view name, std::string_view text);

}  // namespace tarn::cli
