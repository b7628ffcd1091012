#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/os/descriptor.h"

namespace tarn {

// A new file, which nobody sees until it is renamed into place.
//
// It has no name while it is written, so a kill leaves nothing. Where the file system does not allow that, and for a
// moment in rename_to(), it is STEM.tarn-XXXXXXXX.tmp. It is locked while its process lives, so a later one can tell
// whether it was abandoned.
class TemporaryFile {
 public:
  // If the file is not open afterwards, errno says why.
  TemporaryFile(std::string stem, mode_t mode);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  const Descriptor& file() const { return *file_; }

  // Replaces any file of that name. If it returns false, errno says why.
  bool rename_to(const std::string& target);

  // Whether it is a name that this stem's temporary files get.
  static bool is_named_for(std::string_view stem, std::string_view name);

  // Unless a live process has it, or it is not a regular file of this user's. Returns whether it was removed.
  static bool remove_if_abandoned(const std::filesystem::path& path);

  // Removes the oldest one that has a name, if any. It is safe in a signal handler.
  static void remove_unfinished();

 private:
  void choose_name();
  void forget_name();

  std::string stem_;
  std::string name_;  // empty while it has none
  std::optional<Descriptor> file_;
};

// Whether the name is the prefix, the id of a process that has ended, and the suffix. Earlier releases named their
// temporary files so.
bool names_ended_process(std::string_view name, std::string_view prefix, std::string_view suffix);

}  // namespace tarn
