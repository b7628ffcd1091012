#include "models/runtime/cache/cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "core/error.h"
#include "core/hash/checksum.h"
#include "core/os/descriptor.h"
#include "core/os/temporary_file.h"

namespace tarn {
namespace {

// A file is this line, the contents, and a checksum of the key and the contents.
constexpr std::string_view kFileHeading = "tarn prefix cache, version 1\n";
constexpr std::string_view kFileSuffix = ".tarn-cache";
constexpr Index kFramingBytes = std::ssize(kFileHeading) + Index{sizeof(std::uint64_t)};

constexpr Index kDiskBlock = 4096;

// A process does not see what others write. So it counts the files again whenever it has written one of this many
// shares of the limit, and then makes room for two shares: its own, and another process's.
constexpr Index kShares = 16;

// A count remembers this many of the oldest files, so that its memory does not grow with the folder.
constexpr size_t kMaxEvictionCandidates = 8192;

// Another machine's lock may not show here, but no file takes this long to write.
constexpr std::chrono::minutes kTimeToWrite(1);

// Empty unless the name starts as a cache file's does.
std::string_view cache_file_stem(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != CacheFolder::kKeyDigits) return {};
  if (!name.substr(CacheFolder::kKeyDigits).starts_with(kFileSuffix)) return {};
  return name.substr(0, CacheFolder::kKeyDigits + kFileSuffix.size());
}

// Earlier releases added a dot and six random characters.
bool is_temporary_name(std::string_view stem, std::string_view name) {
  return TemporaryFile::is_named_for(stem, name) || (name.size() == stem.size() + 7 && name[stem.size()] == '.');
}

// A checksum cannot tell forgery, so another user's files are never read.
bool is_own_file(const struct stat& status) { return S_ISREG(status.st_mode) && status.st_uid == geteuid(); }

std::uint64_t file_checksum(std::string_view key, std::span<const std::byte> bytes) {
  return Checksum().add(key).add_all(bytes).value();
}

// The times of access and of modification.
std::array<timespec, 2> file_times(CacheFolder::Time used) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(used);
  const timespec time = {seconds.time_since_epoch().count(), (used - seconds).count()};
  return {time, time};
}

CacheFolder::Time modification_time(const struct stat& status) {
  return CacheFolder::Time(std::chrono::seconds(status.st_mtim.tv_sec) +
                           std::chrono::nanoseconds(status.st_mtim.tv_nsec));
}

}  // namespace

void make_cache_folder(const std::string& path) {
  std::filesystem::path folder = path;
  if (!folder.has_filename()) folder = folder.parent_path();
  std::error_code ignored;
  std::filesystem::create_directories(folder.parent_path(), ignored);
  const bool exists = mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
  if (exists && access((path + "/.").c_str(), R_OK | X_OK) == 0) return;
  throw Error(At(path), fmt::format("cannot keep the prefix cache there: {}", describe_errno(errno)),
              "give a folder that you can write to");
}

std::string CacheFolder::path_of(std::string_view key) const {
  return fmt::format("{}/{}{}", options_.folder, key, kFileSuffix);
}

bool CacheFolder::contains(std::string_view key) const {
  struct stat status {};
  return lstat(path_of(key).c_str(), &status) == 0 && is_own_file(status) && (status.st_mode & S_IRUSR) != 0;
}

bool CacheFolder::read(std::string_view key, std::span<std::byte> bytes) const {
  const std::string path = path_of(key);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (!file.is_open() || fstat(file.get(), &status) != 0 || !is_own_file(status)) return false;
  std::string heading(kFileHeading.size(), '\0');
  std::uint64_t sum = 0;
  const bool is_intact = status.st_size == std::ssize(bytes) + kFramingBytes &&
                         file.read_all(std::as_writable_bytes(std::span(heading))) && heading == kFileHeading &&
                         file.read_all(bytes) && file.read_all(std::as_writable_bytes(std::span(&sum, 1))) &&
                         sum == file_checksum(key, bytes);
  if (!is_intact) unlink(path.c_str());  // so that it is written again
  return is_intact;
}

bool CacheFolder::touch(std::string_view key, Time used) const {
  return contains(key) && utimensat(AT_FDCWD, path_of(key).c_str(), file_times(used).data(), AT_SYMLINK_NOFOLLOW) == 0;
}

// There is no fsync, since the checksum tells a file that a power failure has torn.
void CacheFolder::write(std::string_view key, std::span<const std::byte> bytes, Time used) {
  const Index size = disk_bytes(std::ssize(bytes));
  // Someone may have cleared the cache by removing its folder.
  if (access(options_.folder.c_str(), F_OK) != 0) {
    make_cache_folder(options_.folder);
    allowance_ = 0;
  }
  if (size > allowance_) {
    const Index share = options_.max_bytes / kShares;
    evict_down_to(options_.max_bytes - std::max(share, size) - share);
    allowance_ = std::max(share, size);
  }
  const std::string path = path_of(key);
  const std::uint64_t sum = file_checksum(key, bytes);
  TemporaryFile temporary(path, 0600);  // for this user alone
  const Descriptor& file = temporary.file();
  // On some network file systems. Such files would never be counted, and so would fill the disk.
  if (struct stat status{}; file.is_open() && fstat(file.get(), &status) == 0 && !is_own_file(status))
    throw Error(At(options_.folder), "cannot write: its file system gives new files to another user");
  if (file.is_open() && file.write_all(kFileHeading) &&
      file.write_all({reinterpret_cast<const char*>(bytes.data()), bytes.size()}) &&
      file.write_all({reinterpret_cast<const char*>(&sum), sizeof sum}) &&
      futimens(file.get(), file_times(used).data()) == 0 && temporary.rename_to(path)) {
    allowance_ -= size;
    bytes_ += size;
    return;
  }
  throw Error(At(options_.folder), fmt::format("cannot write: {}", describe_errno(errno)));
}

void CacheFolder::enforce_limit() { evict_down_to(options_.max_bytes); }

Index CacheFolder::disk_bytes(Index contents) { return round_up(contents + kFramingBytes, kDiskBlock); }

Index CacheFolder::capacity() const { return options_.max_bytes - 2 * (options_.max_bytes / kShares); }

// The oldest is first. It removes the temporary files that killed processes have left.
std::vector<CacheFolder::File> CacheFolder::count_and_list_oldest() {
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir(options_.folder.c_str()), close_folder);
  if (!folder) throw Error(At(options_.folder), fmt::format("cannot read: {}", describe_errno(errno)));
  const auto is_older = [](const File& a, const File& b) { return a.used < b.used; };
  std::vector<File> oldest;
  Index total = 0;
  while (const dirent* entry = readdir(folder.get())) {  // NOLINT(concurrency-mt-unsafe): the stream is not shared
    if (is_interrupted_) return {};
    struct stat status {};
    const std::string_view stem = cache_file_stem(entry->d_name);
    const bool is_temporary = !stem.empty() && is_temporary_name(stem, entry->d_name);
    if ((stem != entry->d_name && !is_temporary) ||
        fstatat(dirfd(folder.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !is_own_file(status))
      continue;
    if (is_temporary && std::chrono::system_clock::now() - modification_time(status) > kTimeToWrite &&
        TemporaryFile::remove_if_abandoned(std::filesystem::path(options_.folder) / entry->d_name))
      continue;
    oldest.push_back({modification_time(status), round_up(status.st_size, kDiskBlock), entry->d_name});
    total += oldest.back().bytes;
    std::push_heap(oldest.begin(), oldest.end(), is_older);
    if (oldest.size() < kMaxEvictionCandidates) continue;
    std::pop_heap(oldest.begin(), oldest.end(), is_older);
    oldest.pop_back();
  }
  bytes_ = total;
  std::sort_heap(oldest.begin(), oldest.end(), is_older);
  return oldest;
}

void CacheFolder::evict_down_to(Index target) {
  for (std::vector<File> oldest; !(oldest = count_and_list_oldest()).empty();) {
    for (const File& file : oldest) {
      if (bytes_ <= target) return;
      if (unlink(fmt::format("{}/{}", options_.folder, file.name).c_str()) != 0 && errno != ENOENT)
        throw Error(At(options_.folder), fmt::format("cannot write: {}", describe_errno(errno)));
      bytes_ -= file.bytes;
    }
  }
}

}  // namespace tarn
