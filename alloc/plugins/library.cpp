#include "alloc/plugins/library.h"

#include <dlfcn.h>

namespace tarn {

Library::Library(std::string path, std::string_view remedy) : path_(std::move(path)) {
  handle_ = open_shared_library(path_.c_str());
  if (handle_ != nullptr) return;
  const std::string cause = dlerror();
  if (cause.find("static TLS") != std::string::npos)
    throw NeedsStaticTls(fmt::format("cannot load {}", cause), "preload it, and choose the allocator malloc",
                         ErrorCode::kAllocator);
  throw Error(fmt::format("cannot load the allocator: {}", cause), std::string(remedy));
}

void* Library::checked(void* block, size_t alignment) const {
  if (block == nullptr) throw std::bad_alloc();
  if (reinterpret_cast<std::uintptr_t>(block) % alignment == 0) return block;
  throw Error(At(path_),
              fmt::format("returned misaligned memory, {}, when asked for an alignment of {}", block, alignment),
              "fix the library, or choose another allocator");
}

}  // namespace tarn
