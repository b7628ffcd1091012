#pragma once

#include <string>

#include "core/os/descriptor.h"
#include "core/units.h"

namespace tarn::batch {

// Where a job's lines go. A regular file is this process's alone while it lives.
class Output {
 public:
  // "-" is standard output. Changes nothing in a file that exists.
  explicit Output(std::string path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  const std::string& path() const { return path_; }
  bool is_file() const { return is_file_; }

  // Cuts off whatever follows these bytes, or supplies the last of them, a newline.
  void keep(Index bytes);

  // If the disk is full, it leaves no part of the line.
  void append(std::string_view line);

  // Throws if the file at the path is no longer this one, as this process has written it.
  void sync();
  void sync_if_due();

 private:
  [[noreturn]] void fail(int cause) const;

  std::string path_;
  bool is_new_;
  Descriptor file_;
  bool is_file_;
  Index size_ = 0;
  Index synced_ = 0;
  Stopwatch since_sync_;
};

}  // namespace tarn::batch
