#include "app/commands/batch/output/output.h"

#include <fcntl.h>
#include <sys/file.h>

#include <optional>

#include "app/terminal/streams.h"
#include "core/os/file_version.h"
#include "core/os/interruption.h"

namespace tarn::batch {
namespace {

constexpr double kSyncSeconds = 2;

}  // namespace

Output::Output(std::string path)
    : path_(std::move(path)),
      is_new_(access(path_.c_str(), F_OK) != 0),
      file_(path_ == "-" ? -1 : open_interruptibly(path_, O_WRONLY | O_CREAT | O_APPEND, 0666)),
      is_file_(file_.is_open() && file_version(file_.get())) {
  if (path_ != "-" && !file_.is_open())
    throw Error(At(path_), fmt::format("cannot write: {}", describe_errno(errno)), "give another path");
  // A file system without locks is no reason to refuse.
  if (is_file_ && flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error(At(path_), "another tarn is already writing to it", "wait for that one, or give another -o");
}

Output::~Output() {
  if (is_file_ && is_new_) unlink(path_.c_str());  // the job was refused
}

void Output::keep(Index bytes) {
  is_new_ = false;
  if (!is_file_) return;
  size_ = synced_ = lseek(file_.get(), 0, SEEK_END);
  if (size_ < bytes) return append("\n");
  if (size_ > bytes && ftruncate(file_.get(), bytes) != 0) fail(errno);
  size_ = synced_ = bytes;
}

void Output::append(std::string_view line) {
  if (!is_file_) check_interrupt();  // a pipe may have no room for the whole of another line
  if (!file_.is_open()) return write_output(line);
  if (!file_.write_all(line)) {
    const int cause = errno;
    if (cause == EPIPE) throw OutputClosed();
    if (cause == EINTR) throw_interrupted();
    [[maybe_unused]] const int mended = ftruncate(file_.get(), size_);  // or else the next run will
    fail(cause);
  }
  size_ += std::ssize(line);
}

void Output::sync() {
  since_sync_ = {};
  if (!is_file_) return;
  if (std::exchange(synced_, size_) != size_ && fdatasync(file_.get()) != 0) fail(errno);
  const std::optional<FileVersion> own = file_version(file_.get());
  const std::optional<FileVersion> named = file_version(path_);
  if (own && named && own->is_same_file(*named) && own->size == size_) return;
  throw Error(At(path_), "it was deleted, replaced or written to while the job ran, so answers are missing from it",
              "run the same command again, which resumes from what it holds");
}

void Output::sync_if_due() {
  if (since_sync_.seconds() >= kSyncSeconds) sync();
}

void Output::fail(int cause) const {
  throw Error(At(path_), fmt::format("cannot write: {}", describe_errno(cause)),
              "free some space and run the same command again, which resumes");
}

}  // namespace tarn::batch
