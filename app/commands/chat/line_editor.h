#pragma once

#include <histedit.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tarn::chat {

// Reads lines from the terminal, with editing, history, completion and bracketed paste. While it lives, Ctrl-C is
// deferred, and what is typed between two reads waits unseen for the next. There can be only one.
class LineEditor {
 public:
  // From the start of a line to what it may become.
  using Completer = std::function<std::vector<std::string>(std::string_view)>;

  explicit LineEditor(Completer complete);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Pasted text and Alt-Enter put newlines in it. Nothing at the end of input; throws Interrupted for Ctrl-C.
  std::optional<std::string> read(std::string prompt);

  void remember(const std::string& entry);

  // Hands the terminal to run_external_editor(), in the mode that the user had.
  void edit_externally(std::string& text);

  // Beside the prompts.
  void show(std::string_view text) const;

 private:
  static LineEditor& of(EditLine* line);
  static int next_character(EditLine* line, wchar_t* character);
  std::optional<char> next_byte();
  void bind_keys();
  unsigned char paste();
  unsigned char complete();

  Completer complete_;
  std::string history_path_;  // empty if none is kept
  std::string prompt_;
  bool interrupted_ = false;
  History* history_;
  EditLine* line_;
};

}  // namespace tarn::chat
