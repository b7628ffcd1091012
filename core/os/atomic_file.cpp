#include "core/os/atomic_file.h"

#include <fcntl.h>

#include <cerrno>

#include "core/error.h"
#include "core/os/interruption.h"

namespace tarn {
namespace {

std::filesystem::file_status status_of(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored);
}

// Whether it is shorter than the whole, and has nothing but the first bytes of that.
bool is_beginning_of(const Descriptor& whole, const Descriptor& part) {
  constexpr size_t kChunkBytes = 65536;
  std::string ours(kChunkBytes, '\0');
  std::string theirs(kChunkBytes, '\0');
  for (off_t at = 0;;) {
    const ssize_t count = pread(part.get(), theirs.data(), kChunkBytes, at);
    const ssize_t available = pread(whole.get(), ours.data(), kChunkBytes, at);
    if (count <= 0) return count == 0 && available > 0;
    if (available < count || ours.compare(0, count, theirs, 0, count) != 0) return false;
    at += count;
  }
}

}  // namespace

std::filesystem::path behind_links(std::filesystem::path path) {
  std::error_code failure;
  for (int links = 0; links < 40 && is_symlink(path, failure); ++links) path = path.parent_path() / read_symlink(path);
  return path;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(behind_links(path_)) {
  const std::filesystem::file_status older = status_of(path_);
  if (is_regular_file(older) || older.type() == std::filesystem::file_type::not_found) {
    sweep_folder();
    temporary_.emplace(target_, exists(older) ? static_cast<mode_t>(older.permissions()) & 0777 : 0666);
  } else {
    in_place_.emplace(open_interruptibly(path_, O_WRONLY));
  }
  check(file().is_open());
}

void AtomicFile::commit() {
  if (in_place_) return;
  check(fsync(file().get()) == 0 && temporary_->rename_to(target_));
  remove_old_releases_files();
}

void AtomicFile::sweep_folder() {
  const std::string stem = target_.filename();
  const std::string old_prefix = stem + ".";
  std::error_code failure;
  std::filesystem::directory_iterator entry(target_.parent_path() / ".", failure);
  for (; !failure && entry != std::filesystem::directory_iterator(); entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (TemporaryFile::is_named_for(stem, name)) TemporaryFile::remove_if_abandoned(entry->path());
    std::error_code ignored;
    if (names_ended_process(name, old_prefix, ".tmp"))
      suspects_.emplace_back(entry->path(), entry->last_write_time(ignored));
  }
}

// A user may have chosen such a name too, and the process may be on another machine. So the file must also be a
// beginning of the new one, which means that nothing is lost, and not have changed while that was written.
void AtomicFile::remove_old_releases_files() const {
  for (const auto& [path, written] : suspects_) {
    const Descriptor suspect(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    std::error_code ignored;
    if (is_beginning_of(file(), suspect) && last_write_time(path, ignored) == written)
      TemporaryFile::remove_if_abandoned(path);
  }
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
