#pragma once

#include <string>

#include "app/commands/chat/chat_model.h"

namespace tarn::chat {

// The text files that go before the next message.
class Attachments {
 public:
  // Adds a file, or the text files that match a pattern. Throws, and adds none, unless they all fit the context.
  void add(const std::string& path_or_pattern, const ChatModel& model);

  // Each file's name and text.
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  Index tokens_ = 0;
};

}  // namespace tarn::chat
