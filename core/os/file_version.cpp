#include "core/os/file_version.h"

namespace tarn {
namespace {

std::optional<FileVersion> version_from(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) return {};
  return FileVersion{status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

std::optional<FileVersion> file_version(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? version_from(status) : std::nullopt;
}

std::optional<FileVersion> file_version(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? version_from(status) : std::nullopt;
}

}  // namespace tarn
