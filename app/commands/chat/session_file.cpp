#include "app/commands/chat/session_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "app/terminal/streams.h"
#include "core/os/atomic_file.h"

namespace tarn::chat {
namespace {

bool write_at(const Descriptor& file, size_t offset, std::string_view bytes) {
  return lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 && file.write_all(bytes);
}

}  // namespace

SessionFile::SessionFile(std::string path) : path_(std::move(path)), text_(contents_of(path_)) {
  check_writable(path_);
}

bool SessionFile::is_at(const std::string& other_path) const {
  namespace fs = std::filesystem;
  std::error_code ignored;
  return fs::equivalent(path_, other_path, ignored) ||
         fs::absolute(path_).lexically_normal() == fs::absolute(other_path).lexically_normal();
}

void SessionFile::write(const Conversation& conversation, const std::string& model) {
  written_.reset();
  if (const auto found = contents_of(path_); found && found != text_)
    throw Error(At(path_), "another program has changed it, so it is left as it is", "/save under another name");
  std::string text = conversation.to_text(model);
  write_file(path_, text);
  text_ = std::move(text);
  note_written(conversation.heading(model).size(), conversation);
}

void SessionFile::extend(const Conversation& conversation, const std::string& model) {
  const std::optional<Written> last = std::exchange(written_, std::nullopt);
  const std::string heading = conversation.heading(model);
  if (!last || text_->size() < Conversation::kMinBytesToExtend || heading.size() != last->heading_bytes ||
      !write_in_place(*last, heading, conversation.messages_text(last->messages).append(Conversation::kEnding)))
    return write(conversation, model);
  note_written(heading.size(), conversation);
}

// Puts `tail` in place of the ending. No earlier message is touched, and Conversation::read() passes over a torn tail.
// Returns false, with the file as it was, if it cannot, or if another program may have changed the file.
bool SessionFile::write_in_place(const Written& last, std::string_view heading, std::string_view tail) {
  const Descriptor file(open(path_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status = {};
  // Another link to it may be a backup.
  if (!file.is_open() || flock(file.get(), LOCK_EX | LOCK_NB) != 0 || fstat(file.get(), &status) != 0 ||
      status.st_nlink != 1 || status.st_size != std::ssize(*text_) || file_version(file.get()) != last.version)
    return false;
  const size_t end = text_->size() - Conversation::kEnding.size();
  const std::string_view old_heading = std::string_view(*text_).substr(0, heading.size());
  if (write_at(file, end, tail) && (heading == old_heading || write_at(file, 0, heading)) && fsync(file.get()) == 0) {
    text_->replace(0, heading.size(), heading).replace(end, std::string::npos, tail);
    return true;
  }
  if (ftruncate(file.get(), status.st_size) != 0 || !write_at(file, end, Conversation::kEnding) ||
      !write_at(file, 0, old_heading))
    throw Error(At(path_), fmt::format("cannot write: {}", describe_errno(errno)), "/save under another name");
  return false;
}

void SessionFile::note_written(size_t heading_bytes, const Conversation& conversation) {
  written_ = {heading_bytes, std::ssize(conversation.messages()), file_version(path_)};
}

std::optional<std::string> contents_of(const std::string& path) {
  if (!std::filesystem::exists(path)) return {};
  if (!std::filesystem::is_regular_file(path)) throw Error(At(path), "not a regular file", "give another path");
  std::string text = read_input(path);
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

}  // namespace tarn::chat
