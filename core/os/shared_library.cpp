#include "core/os/shared_library.h"

#include <dlfcn.h>
#include <link.h>

namespace tarn {

void* open_shared_library(const char* path) {
#if defined(TARN_SANITIZER)  // the sanitizers refuse RTLD_DEEPBIND
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
#else
  return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
#endif
}

void* find_own_symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  Dl_info info{};
  void* definer = nullptr;
  void* self = nullptr;
  if (address == nullptr || dladdr1(address, &info, &definer, RTLD_DL_LINKMAP) == 0) return nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, &self) == 0 && definer == self ? address : nullptr;
}

}  // namespace tarn
