#pragma once

#include "app/commands/chat/chat.h"

namespace tarn::chat {

// Acts on what the user enters: a message, or a command that starts with a slash.
class Interpreter {
 public:
  explicit Interpreter(Chat& chat) : chat_(chat) {}

  static bool is_command(std::string_view text);

  // The lines that this start of a command may become.
  static std::vector<std::string> complete(std::string_view line);

  void obey(std::string_view command);
  void say(const std::string& text);

  bool has_left() const { return has_left_; }
  bool has_unsent_files() const { return !attached_.empty(); }

 private:
  struct Command;
  static std::span<const Command> commands();

  void help(const std::string& nothing);
  void bye(const std::string& nothing);
  void clear(const std::string& nothing);
  void system(const std::string& text);
  void set(const std::string& name_and_value);
  void think(const std::string& value);
  void show(const std::string& what);
  void retry(const std::string& nothing);
  void undo(const std::string& nothing);
  void file(const std::string& path);
  void save(const std::string& path);
  void load(const std::string& path);
  void stats(const std::string& nothing);

  std::string describe_settings() const;
  void print(std::string_view text) const;

  Chat& chat_;
  std::string attached_;  // goes before the next message
  bool has_left_ = false;
};

}  // namespace tarn::chat
