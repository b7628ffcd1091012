#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "app/commands/chat/attachments.h"
#include "app/commands/chat/chat.h"
#include "app/commands/chat/line_editor.h"

namespace tarn::chat {

// Acts on what the user enters: a message, or a command that starts with a slash.
class Interpreter {
 public:
  // `terminal` is null in a script.
  Interpreter(Chat& chat, LineEditor* terminal) : chat_(chat), terminal_(terminal) {}

  // The lines that this start of a command may become.
  static std::vector<std::string> complete(std::string_view line);

  void obey(std::string_view command);
  void say(const std::string& text) { send(text, &Chat::say); }

  bool has_left() const { return has_left_; }
  bool has_unsent_files() const { return !attachments_.text().empty(); }

 private:
  struct Command;
  static std::span<const Command> commands();
  static std::vector<std::string> arguments_for(const Command& command, const std::string& start);

  // What the editor saved but was never sent, and the text that it had started from.
  struct Draft {
    std::string original;
    std::string text;
  };

  void help(const std::string& nothing);
  void bye(const std::string& nothing);
  void clear(const std::string& nothing);
  void system(const std::string& text);
  void set(const std::string& name_and_value);
  void think(const std::string& value);
  void show(const std::string& what);
  void model(const std::string& name);
  void edit(const std::string& which);
  void continue_answer(const std::string& nothing);
  void retry(const std::string& nothing);
  void undo(const std::string& nothing);
  void file(const std::string& path_or_pattern);
  void save(const std::string& path);
  void load(const std::string& path);
  void stats(const std::string& nothing);

  void send(const std::string& text, void (Chat::*how)(const std::string&));
  OrderedJson settings_in_effect() const;
  std::string describe_settings() const;
  void print(std::string_view text) const;

  Chat& chat_;
  LineEditor* terminal_;
  Attachments attachments_;
  Draft draft_;
  bool has_left_ = false;
};

}  // namespace tarn::chat
