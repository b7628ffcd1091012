#pragma once

#include <string>

#include "core/error.h"
#include "core/os/shared_library.h"

namespace tarn {

// The library wants more static thread-local storage than glibc set aside, which only a fresh process can change.
class NeedsStaticTls : public Error {
 public:
  using Error::Error;
  static constexpr std::string_view kTunable = "glibc.rtld.optional_static_tls=65536";
};

// A shared library that is never unloaded, since an allocator may leave threads and handlers behind.
class Library {
 public:
  // `remedy` is for a library that is not there.
  Library(std::string path, std::string_view remedy);

  const std::string& path() const { return path_; }

  // Null unless this library itself defines it, and not merely one that it depends on.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_own_symbol(handle_, name));
  }

  // Returns the block if it is aligned as requested, and throws otherwise. Null means that the library is out of
  // memory.
  void* checked(void* block, size_t alignment) const;

 private:
  std::string path_;
  void* handle_;
};

}  // namespace tarn
