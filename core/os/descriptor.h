#pragma once

#include <unistd.h>

#include <span>
#include <string>
#include <string_view>

namespace tarn {

// These are open() and read(), but throw Interrupted rather than wait on after an interrupt.
int open_interruptibly(const std::string& path, int flags, mode_t mode = 0);
ssize_t read_interruptibly(int descriptor, std::span<char> buffer);

// Writes all the bytes, or returns false, and errno says why. EINTR means that an interrupt came while the reader took
// nothing. If it has taken a part by then, it has a second for the rest, and a pipe is enlarged to hold that.
bool write_interruptibly(int descriptor, std::string_view bytes);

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

  bool write_all(std::string_view bytes) const { return write_interruptibly(number_, bytes); }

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

// Raises the limit on open files as far as this process may, and returns it.
long raise_descriptor_limit();

}  // namespace tarn
