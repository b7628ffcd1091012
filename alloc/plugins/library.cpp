#include "alloc/plugins/library.h"

#include <dlfcn.h>
#include <link.h>

namespace tarn {
namespace {

// A malloc replacement's functions call each other, and must not reach the C library's instead. The sanitizers
// refuse that flag.
#if defined(TARN_SANITIZER)
constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
#else
constexpr int kFlags = RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND;
#endif

}  // namespace

Library::Library(std::string path, std::string_view remedy) : path_(std::move(path)) {
  handle_ = dlopen(path_.c_str(), kFlags);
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

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  Dl_info info{};
  void* definer = nullptr;
  void* self = nullptr;
  if (address == nullptr || dladdr1(address, &info, &definer, RTLD_DL_LINKMAP) == 0) return nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &self) == 0 && definer == self ? address : nullptr;
}

}  // namespace tarn
