#pragma once

#include <unistd.h>

#include <span>
#include <string>
#include <string_view>

namespace tarn {

// Owns what open() returned, which may be its failure.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

  // A path that opens the same file again, even if it has no name.
  std::string path() const;

  // If it returns false, errno says why.
  bool write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      if (written < 0) return false;
      bytes.remove_prefix(written);
    }
    return true;
  }

  // Returns false if the file ends first, too.
  bool read_all(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = read(number_, bytes.data(), bytes.size());
      if (count <= 0) return false;
      bytes = bytes.subspan(count);
    }
    return true;
  }

 private:
  int number_;
};

// A nameless file in memory. `label` is for debuggers.
Descriptor open_memory_file(const char* label);

}  // namespace tarn
