#pragma once

#include <string>
#include <string_view>

#include "core/basics.h"

namespace tarn {

// A whole regular file, mapped for reading.
class MappedFile {
 public:
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  const std::byte* data() const { return data_; }
  Index size() const { return size_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), static_cast<size_t>(size_)}; }

  // Takes a range's pages out of this process's resident set. They can still be read.
  void release(const std::byte* begin, Index bytes) const;

 private:
  std::string path_;
  std::byte* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace tarn
