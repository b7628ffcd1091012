#include "app/commands/chat/session_file.h"

#include <filesystem>

#include "core/os/atomic_file.h"

namespace tarn::chat {

SessionFile::SessionFile(std::string path) : path_(std::move(path)), text_(contents_of(path_)) {
  check_writable(path_);
}

void SessionFile::write(std::string text) {
  if (const auto found = contents_of(path_); found && found != text_)
    throw Error(At(path_), "another program has changed it, so it is left as it is", "/save under another name");
  write_file(path_, text);
  text_ = std::move(text);
}

std::optional<std::string> contents_of(const std::string& path) {
  if (!std::filesystem::exists(path)) return {};
  if (!std::filesystem::is_regular_file(path)) throw Error(At(path), "not a regular file", "give another path");
  std::string text = read_input(path);
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

}  // namespace tarn::chat
