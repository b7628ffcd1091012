#pragma once

#include <optional>
#include <string>

#include "app/commands/chat/line_editor.h"
#include "app/terminal/line_reader.h"

namespace tarn::chat {

// A message, or a command that starts with a slash.
struct Entry {
  std::string text;
  bool is_command;
};

// What the user enters: at the terminal, or else one a line from standard input.
class Entries {
 public:
  explicit Entries(LineEditor::Completer complete);

  // Nothing at the end of input.
  std::optional<Entry> next();

  // Null unless they come from the terminal.
  LineEditor* terminal() { return editor_ ? &*editor_ : nullptr; }

 private:
  std::optional<std::string> next_line(const char* prompt);

  std::optional<LineEditor> editor_;
  std::optional<LineReader> lines_;
};

}  // namespace tarn::chat
