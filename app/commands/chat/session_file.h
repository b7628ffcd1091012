#pragma once

#include "app/commands/chat/conversation.h"
#include "core/os/file_version.h"

namespace tarn::chat {

// The file of --session, which follows each change to the conversation.
class SessionFile {
 public:
  // Throws now if it could not be written later.
  explicit SessionFile(std::string path);

  const std::string& path() const { return path_; }
  bool is_at(const std::string& other_path) const;  // even if it has yet to be written
  bool has_contents() const { return text_.has_value(); }

  // Replaces the file atomically. Throws, and leaves it alone, if another program has changed it.
  void write(const Conversation& conversation, const std::string& model);

  // The same for a conversation that has only gained turns, or dropped some, since the last call of either. In a long
  // file these are written in place, so that a turn's cost does not grow with the chat.
  void extend(const Conversation& conversation, const std::string& model);

 private:
  // The file after this process last wrote it.
  struct Written {
    size_t heading_bytes;
    Index messages;
    std::optional<FileVersion> version;
  };

  bool write_in_place(const Written& last, std::string_view heading, std::string_view tail);
  void note_written(size_t heading_bytes, const Conversation& conversation);

  std::string path_;
  std::optional<std::string> text_;  // as this process last saw the file
  std::optional<Written> written_;   // unset after a failure
};

// Nothing if there is no such file, or an empty one such as mktemp makes.
std::optional<std::string> contents_of(const std::string& path);

}  // namespace tarn::chat
