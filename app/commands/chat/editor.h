#pragma once

#include <histedit.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tarn::chat {

// Reads lines from the terminal, with editing, history, completion and bracketed paste. While it lives, Ctrl-C is
// deferred, and what is typed between two reads waits unseen for the next. There can be only one.
class Editor {
 public:
  // From the start of a line to what it may become.
  using Completer = std::function<std::vector<std::string>(std::string_view)>;

  explicit Editor(Completer complete);
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor();

  // What was pasted may hold newlines. Nothing at the end of input; throws Interrupted for Ctrl-C.
  std::optional<std::string> read(std::string prompt);

  void remember(const std::string& entry);

  // Beside the prompts.
  void show(std::string_view text) const;

 private:
  static Editor& of(EditLine* line);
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
