#pragma once

#include <string>

#include "core/os/descriptor.h"

namespace tarn {

// A file being written anew. Until commit() has succeeded, an older one of that name stays whole, even if the machine
// fails. A link stays one, and a private file stays private. A device or a pipe is written in place.
// There is one at a time.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes) const { check(file_.write_all(bytes)); }
  void commit();

  // Removes the temporary file of the one being written, if any. It is safe in a signal handler.
  static void remove_unfinished();

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string target_;
  std::string draft_;  // empty when writing in place, or once committed
  Descriptor file_;
};

void write_file(const std::string& path, std::string_view bytes);

// Throws now if write_file() would be refused later. Changes nothing.
void check_writable(const std::string& path);

}  // namespace tarn
