#pragma once

#include "app/commands/chat/conversation.h"

namespace tarn::chat {

// The file of --session, which is rewritten after each turn.
class SessionFile {
 public:
  // Throws now if it could not be written later.
  explicit SessionFile(std::string path);

  const std::string& path() const { return path_; }
  bool has_contents() const { return text_.has_value(); }

  // Throws, and leaves the file alone, if another program has changed it.
  void write(std::string text);

 private:
  std::string path_;
  std::optional<std::string> text_;  // as this process last saw the file
};

// Nothing if there is no such file, or an empty one such as mktemp makes.
std::optional<std::string> contents_of(const std::string& path);

}  // namespace tarn::chat
