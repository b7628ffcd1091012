#include "core/os/atomic_file.h"

#include <fcntl.h>

#include <filesystem>

#include "app/terminal/interrupt.h"
#include "core/error.h"

namespace tarn {
namespace {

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
  return open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
}

int open_draft(const std::string& draft, const std::string& model) {
  set_unfinished_file(draft.c_str());
  const int number = open_like(draft, model);
  if (number < 0) set_unfinished_file(nullptr);
  return number;
}

}  // namespace

Replacement::Replacement(std::string path)
    : path_(std::move(path)),
      target_(behind_links(path_)),
      draft_(is_written_in_place(path_) ? "" : fmt::format("{}.{}.tmp", target_, getpid())),
      file_(draft_.empty() ? open_like(path_, path_) : open_draft(draft_, path_)) {
  check(file_.is_open());
}

Replacement::~Replacement() {
  if (!draft_.empty()) unlink(draft_.c_str());
  set_unfinished_file(nullptr);
}

void Replacement::commit() {
  check(draft_.empty() || (fsync(file_.get()) == 0 && rename(draft_.c_str(), target_.c_str()) == 0));
  draft_.clear();
}

void Replacement::check(bool succeeded) const {
  if (succeeded) return;
  throw Error("{}: cannot write: {}; {}give another path", path_, describe_errno(errno),
              errno == ENOSPC || errno == EDQUOT ? "free some space, or " : "");
}

void write_file(const std::string& path, std::string_view bytes) {
  Replacement file(path);
  file.write(bytes);
  file.commit();
}

void check_writable(const std::string& path) {
  if (!is_fifo(status_of(path))) const Replacement trial(path);
}

}  // namespace tarn
