#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

namespace tarn {

// It changes whenever a file is written to, or another takes its name.
struct FileVersion {
  dev_t device;
  ino_t inode;
  off_t size;
  time_t modified_seconds;
  long modified_nanoseconds;

  bool is_same_file(const FileVersion& other) const { return device == other.device && inode == other.inode; }
  bool operator==(const FileVersion&) const = default;
};

// Nothing unless it is a regular file.
std::optional<FileVersion> file_version(const std::string& path);
std::optional<FileVersion> file_version(int descriptor);

}  // namespace tarn
