#include "core/os/descriptor.h"

#include <sys/mman.h>

namespace tarn {

std::string Descriptor::path() const { return "/proc/self/fd/" + std::to_string(number_); }

Descriptor open_memory_file(const char* label) { return Descriptor(memfd_create(label, 0)); }

}  // namespace tarn
