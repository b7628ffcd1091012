#include "core/os/temporary_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <random>

#include "core/strings.h"
#include "core/utf8.h"

namespace tarn {
namespace {

constexpr std::string_view kTemporaryMark = ".tarn-";
constexpr std::string_view kTemporarySuffix = ".tmp";
constexpr size_t kRandomDigits = 8;
constexpr int kMaxNamesToTry = 3;
constexpr size_t kMaxStemBytes = 200;                      // so that the whole name is not too long
constexpr std::time_t kSecondsUntilAbandoned = 24 * 3600;  // on a file system without locks

std::atomic<const char*> unfinished_file = nullptr;

// What lies between the two. Empty if it does not start and end with them.
std::string_view text_between(std::string_view text, std::string_view prefix, std::string_view suffix) {
  if (!text.starts_with(prefix)) return {};
  text.remove_prefix(prefix.size());
  return text.ends_with(suffix) ? text.substr(0, text.size() - suffix.size()) : std::string_view();
}

// A name that is cut ends with a whole character, as some file systems demand.
std::string temporary_prefix(std::string_view stem) {
  return std::string(stem.substr(0, character_start(stem, kMaxStemBytes))).append(kTemporaryMark);
}

}  // namespace

TemporaryFile::TemporaryFile(std::string stem, mode_t mode) : stem_(std::move(stem)) {
  const std::filesystem::path folder = std::filesystem::path(stem_).parent_path() / ".";
  file_.emplace(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  // It can be given a name only through /proc.
  if (file_->is_open() && access(file_->path().c_str(), F_OK) == 0) {
    flock(file_->get(), LOCK_EX);
    return;
  }
  // Until it is locked, another process may take it for abandoned.
  for (int attempt = 0; attempt < kMaxNamesToTry; ++attempt) {
    forget_name();
    choose_name();
    file_.emplace(open(name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
    if (!file_->is_open()) forget_name();
    if (!file_->is_open() || flock(file_->get(), LOCK_EX) != 0 || access(name_.c_str(), F_OK) == 0) return;
  }
}

TemporaryFile::~TemporaryFile() {
  if (!name_.empty()) unlink(name_.c_str());
  forget_name();
}

bool TemporaryFile::rename_to(const std::string& target) {
  const auto link_as = [&](const std::string& name) {
    return linkat(AT_FDCWD, file_->path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (name_.empty()) {
    if (link_as(target)) return true;
    if (errno != EEXIST) return false;
    choose_name();
    if (!link_as(name_)) {
      forget_name();
      return false;
    }
  }
  if (rename(name_.c_str(), target.c_str()) != 0) return false;
  forget_name();
  return true;
}

void TemporaryFile::choose_name() {
  std::filesystem::path path = stem_;
  const std::string prefix = temporary_prefix(path.filename().native());
  name_ = path.replace_filename(
      fmt::format("{}{:0{}x}{}", prefix, std::random_device()(), kRandomDigits, kTemporarySuffix));
  const char* none = nullptr;
  unfinished_file.compare_exchange_strong(none, name_.c_str());
}

void TemporaryFile::forget_name() {
  const char* own = name_.c_str();
  unfinished_file.compare_exchange_strong(own, nullptr);
  name_.clear();
}

bool TemporaryFile::is_named_for(std::string_view stem, std::string_view name) {
  if (!name.ends_with(kTemporarySuffix)) return false;
  const std::string_view digits = text_between(name, temporary_prefix(stem), kTemporarySuffix);
  return digits.size() == kRandomDigits && digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool TemporaryFile::remove_if_abandoned(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) return false;
  const bool is_abandoned = flock(file.get(), LOCK_SH | LOCK_NB) == 0 ||
                            (errno != EWOULDBLOCK && std::time(nullptr) - status.st_mtime > kSecondsUntilAbandoned);
  return is_abandoned && unlink(path.c_str()) == 0;
}

void TemporaryFile::remove_unfinished() {
  if (const char* path = unfinished_file) unlink(path);
}

bool names_ended_process(std::string_view name, std::string_view prefix, std::string_view suffix) {
  const std::string_view digits = text_between(name, prefix, suffix);
  const pid_t id = number_in<pid_t>(digits).value_or(0);
  // In a container, each run may well have the same id.
  return id > 0 && std::to_string(id) == digits && (id == getpid() || (kill(id, 0) != 0 && errno == ESRCH));
}

}  // namespace tarn
