#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "alloc/choice.h"

namespace tarn {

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

// The PATH of plugin:PATH[:KEY=VALUE]…, and nothing for any other allocator.
std::optional<std::string> plugin_path(std::string_view allocator);

inline constexpr std::string_view kDefaultAllocator = "arena";
inline constexpr std::string_view kCudaPool = "cuda-pool";  // the one that needs a GPU

std::span<const AllocatorKind> allocator_kinds();

// The NAME of NAME[:KEY=VALUE]…, and its kind, or null if there is none.
inline std::string_view kind_name(std::string_view allocator) { return allocator.substr(0, allocator.find(':')); }
const AllocatorKind* find_allocator_kind(std::string_view allocator);

// From NAME[:KEY=VALUE]… or plugin:PATH[:KEY=VALUE]…. A misspelling is a UsageError that lists the choices. A library
// is loaded here.
AllocatorChoice choose_allocator(std::string_view text, std::shared_ptr<Device> device = host_device());

}  // namespace tarn
