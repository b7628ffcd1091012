#include "core/os/atomic_file.h"

#include <fcntl.h>

#include <atomic>
#include <filesystem>

#include "core/error.h"
#include "core/os/interruption.h"

namespace tarn {
namespace {

std::atomic<const char*> unfinished_file = nullptr;

// Even where the last link dangles.
std::string behind_links(std::filesystem::path path) {
  std::error_code failure;
  for (int links = 0; links < 40 && is_symlink(path, failure); ++links) path = path.parent_path() / read_symlink(path);
  return path;
}

std::filesystem::file_status status_of(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored);
}

bool is_written_in_place(const std::string& path) {
  return exists(status_of(path)) && !is_regular_file(status_of(path));
}

int open_like(const std::string& path, const std::string& model) {
  const auto mode = exists(status_of(model)) ? static_cast<mode_t>(status_of(model).permissions()) & 0777 : 0666;
  return open_interruptibly(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

int open_draft(const std::string& draft, const std::string& model) {
  unfinished_file = draft.c_str();
  const int number = open_like(draft, model);
  if (number < 0) unfinished_file = nullptr;
  return number;
}

}  // namespace

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      target_(behind_links(path_)),
      draft_(is_written_in_place(path_) ? "" : fmt::format("{}.{}.tmp", target_, getpid())),
      file_(draft_.empty() ? open_like(path_, path_) : open_draft(draft_, path_)) {
  check(file_.is_open());
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
  unfinished_file = nullptr;
}

void AtomicFile::remove_unfinished() {
  if (const char* path = unfinished_file) unlink(path);
}

void AtomicFile::commit() {
  check(draft_.empty() || (fsync(file_.get()) == 0 && rename(draft_.c_str(), target_.c_str()) == 0));
  draft_.clear();
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  if (errno == EINTR) throw_interrupted();
  throw Error(At(path_), fmt::format("cannot write: {}", describe_errno(errno)),
              fmt::format("{}give another path", errno == ENOSPC || errno == EDQUOT ? "free some space, or " : ""));
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void check_writable(const std::string& path) {
  if (!is_fifo(status_of(path))) const AtomicFile trial(path);
}

}  // namespace tarn
