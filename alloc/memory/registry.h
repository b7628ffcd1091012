#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "alloc/device.h"
#include "alloc/system.h"

namespace tarn {

// An allocator with its options, ready to be made.
struct AllocatorChoice {
  std::string name;  // as it was written
  std::function<std::unique_ptr<Allocator>(std::pmr::memory_resource& upstream)> make;
  Allocator* system = &system_heap();
  double overhead = 1;     // how many times the live bytes it may have to reserve, when memory is short
  Index slack = kMiB / 2;  // and how many more, since small blocks are rounded up by more than large ones
  Index granule = 1;       // to which a block of more than half that size is rounded up, unseen by the counts
  std::shared_ptr<Device> device = host_device();
};

class AllocatorOptions;

struct AllocatorKind {
  struct Option {
    std::string_view key;
    std::string_view value;  // what it takes, for people
    std::string_view summary;
  };

  std::string_view name;
  std::string_view summary;
  std::span<const Option> options;
  bool is_built_in;
  AllocatorChoice (*choose)(const AllocatorOptions& options, Device& device);
};

inline constexpr std::string_view kDefaultAllocator = "arena";
inline constexpr std::string_view kCudaPool = "cuda-pool";  // the one that needs a GPU

std::span<const AllocatorKind> allocator_kinds();

// From NAME[:KEY=VALUE]… or plugin:PATH[:KEY=VALUE]…. A misspelling is a UsageError that lists the choices. A library
// is loaded here.
AllocatorChoice choose_allocator(std::string_view text, std::shared_ptr<Device> device = host_device());

}  // namespace tarn
