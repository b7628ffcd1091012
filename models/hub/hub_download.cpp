#include "models/hub/hub_download.h"

#include <fcntl.h>

#include "core/hash/digest.h"
#include "core/log.h"
#include "core/os/descriptor.h"
#include "core/units.h"
#include "models/hub/hub_cache.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

// Git hashes a file's size too.
Digest start_digest(const RemoteFile& file) {
  if (file.hash.size() == 64) return Digest();
  Digest digest(Digest::Kind::kSha1);
  digest.add(fmt::format("blob {}{}", file.size, '\0'));
  return digest;
}

// A file that grows at its end, and the hash of what it holds. Where locks do not work, another process may be writing
// too, so each byte goes to its own place and is not appended.
class PartialFile {
 public:
  PartialFile(const RemoteFile& file, const fs::path& path)
      : file_(file),
        path_(path),
        digest_(start_digest(file)),
        out_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    check(out_.is_open());
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() {
    if (size_of(path_) == 0 && file_.size > 0) unlink(path_.c_str());  // there is nothing to resume
  }

  Index size() const { return size_; }

  void hash_old_part(DownloadProgress progress) {
    std::string buffer(kMiB, '\0');
    for (const Index end = size_of(path_); size_ < end;) {
      const ssize_t count = read(out_.get(), buffer.data(), buffer.size());
      if (count <= 0) return clear();
      digest_.add({buffer.data(), static_cast<size_t>(count)});
      size_ += count;
      progress(file_.name, size_, file_.size);
    }
  }

  void clear() {
    check(ftruncate(out_.get(), 0) == 0 && lseek(out_.get(), 0, SEEK_SET) == 0);
    digest_ = start_digest(file_);
    size_ = 0;
  }

  void append(std::string_view bytes) {
    if (size_ + std::ssize(bytes) > file_.size) discard(fmt::format("is longer than its {} bytes", file_.size));
    check(out_.write_all(bytes));
    digest_.add(bytes);
    size_ += std::ssize(bytes);
  }

  void finish() const {
    if (size_ != file_.size) discard(fmt::format("came with {} bytes in place of {}", size_, file_.size));
    if (digest_.hex() != file_.hash) discard("does not have the hash that the hub lists");
    check(fsync(out_.get()) == 0);
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw cannot_write_cache(path_, errno);
  }

  [[noreturn]] void discard(std::string_view fault) const {
    fs::remove(path_);
    throw Error(fmt::format("{} {}, so the download was removed", file_.name, fault),
                "run this again, and if it recurs, check HF_ENDPOINT and any proxy");
  }

  const RemoteFile& file_;
  const fs::path& path_;
  Digest digest_;
  Descriptor out_;
  Index size_ = 0;
};

}  // namespace

void download(const RemoteRepo& remote, const RemoteFile& file, const fs::path& partial, StartCheck check_start,
              DownloadProgress progress) {
  PartialFile out(file, partial);
  out.hash_old_part(progress);
  const Index missing = file.size - out.size();
  if (missing > 0 && file.size >= kMiB) log::info("downloading {} ({})", file.name, format_bytes(missing));
  Backoff backoff(remote.retry_seconds());
  bool is_checked = false;
  Index next_check = kMiB / 4;
  const auto receive = [&](Index offset, std::string_view bytes) {
    progress(file.name, offset + std::ssize(bytes), file.size);
    // A server that cannot resume starts again. What it repeats is no progress, or the retries might never end.
    bytes.remove_prefix(std::min(out.size() - offset, std::ssize(bytes)));
    if (bytes.empty()) return;
    out.append(bytes);
    backoff.reset();
    if (is_checked || out.size() < next_check) return;
    is_checked = check_start();
    next_check = out.size() * 3 / 2;  // each check reads from the start
  };
  backoff.run([&] {
    try {
      if (out.size() < file.size) remote.read(file, out.size(), receive);
    } catch (const TransientError&) {
      progress(file.name, file.size, file.size);  // which ends a progress bar, before the failure is reported
      if (out.size() < file.size) throw;
    }
  });
  out.finish();
  if (!is_checked) check_start();
}

}  // namespace tarn
