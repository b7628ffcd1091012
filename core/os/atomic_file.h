#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/os/descriptor.h"
#include "core/os/temporary_file.h"

namespace tarn {

// Replaces a file atomically, by writing a temporary one and renaming it. Until commit() has succeeded, an older one of
// that name stays whole, even if the machine fails. A link stays one, and a private file stays private. A device or a
// pipe is written in place.
//
// It also removes the temporary files that killed processes have left for the same path.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);

  void write(std::string_view bytes) const { check(file().write_all(bytes)); }
  void commit();

 private:
  const Descriptor& file() const { return in_place_ ? *in_place_ : temporary_->file(); }
  void sweep_folder();
  void remove_old_releases_files() const;
  void check(bool succeeded) const;

  std::string path_;
  std::filesystem::path target_;
  std::optional<Descriptor> in_place_;
  std::optional<TemporaryFile> temporary_;

  // Files that are named as earlier releases named theirs, and when each was last written.
  std::vector<std::pair<std::filesystem::path, std::filesystem::file_time_type>> suspects_;
};

void write_file(const std::string& path, std::string_view bytes);

// Throws now if write_file() would be refused later. It leaves the file as it is.
void check_writable(const std::string& path);

// The file that writing to this path would make or replace, even where the last link dangles.
std::filesystem::path behind_links(std::filesystem::path path);

}  // namespace tarn
