#pragma once

#include <functional>
#include <memory>
#include <string>

#include "alloc/device.h"
#include "alloc/system.h"

namespace tarn {

// An allocator with its options parsed: a factory for it, and what a memory plan needs to know about it.
struct AllocatorChoice {
  std::string name;  // as the user wrote it
  std::function<std::unique_ptr<Allocator>(std::pmr::memory_resource& upstream)> make;
  Allocator* system = &system_heap();
  // When memory is short, it reserves at most overhead * live bytes + slack. The slack covers small blocks, which are
  // rounded up by a larger share than large ones.
  double overhead = 1;
  Index slack = kMiB / 2;
  Index granule = 1;  // a block of more than half this size is rounded up to a multiple of it, which no count shows
  std::shared_ptr<Device> device = host_device();
};

}  // namespace tarn
