#pragma once

#include <atomic>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "core/basics.h"

namespace tarn {

struct DiskCacheOptions {
  std::string folder;
  Index max_bytes;
};

// Makes the folder, for this user alone, unless it is there. Throws if it then cannot be read.
void make_cache_folder(const std::string& path);

// A folder of checksummed files within a size limit, from which the least recently used are evicted. There is no index:
// a file's key is its name, and its last use is its modification time. So processes can share the folder without locks,
// and one that is killed leaves nothing to repair.
//
// Any thread may call the const functions, and one thread the others.
class CacheFolder {
 public:
  using Time = std::chrono::time_point<std::chrono::system_clock, std::chrono::nanoseconds>;

  // A key is this many hexadecimal digits, in lower case.
  static constexpr size_t kKeyDigits = 32;

  explicit CacheFolder(DiskCacheOptions options) : options_(std::move(options)) {}

  // Only a regular file counts, which this user owns and may read. write() replaces any other.
  bool contains(std::string_view key) const;
  // Returns false unless the file is intact and has just this many bytes. A damaged one is removed.
  bool read(std::string_view key, std::span<std::byte> bytes) const;
  // Marks the file as used at that time. Returns false if there is none.
  bool touch(std::string_view key, Time used) const;

  // Evicts what it must first. Throws if the file cannot be written.
  void write(std::string_view key, std::span<const std::byte> bytes, Time used);

  // Counts the files, and evicts those beyond the limit. Its time is linear in their number.
  void enforce_limit();
  // For any thread: makes that give up, now and later.
  void interrupt() { is_interrupted_ = true; }

  // What a file with this many bytes of contents counts for.
  static Index disk_bytes(Index contents);
  // The most recently used files are safe from eviction as long as they take no more than this.
  Index capacity() const;
  // As of the last count, with what this process has written since.
  Index bytes() const { return bytes_; }

 private:
  struct File {
    Time used;
    Index bytes;
    std::string name;
  };

  std::string path_of(std::string_view key) const;
  std::vector<File> count_and_list_oldest();
  void evict_down_to(Index target);

  DiskCacheOptions options_;
  std::atomic<Index> bytes_ = 0;
  std::atomic<bool> is_interrupted_ = false;
  Index allowance_ = 0;  // the bytes that may be written before the next count
};

}  // namespace tarn
