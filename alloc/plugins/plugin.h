#pragma once

#include <array>
#include <string_view>

#include "alloc/choice.h"

namespace tarn {

// A malloc replacement that can be chosen by name, without a path.
struct KnownMalloc {
  std::string_view name;
  std::array<const char*, 2> files;  // either will do
  std::string_view package;
};

inline constexpr KnownMalloc kMimalloc = {"mimalloc", {"libmimalloc.so.3", "libmimalloc.so.2"}, "libmimalloc-dev"};
inline constexpr KnownMalloc kTcmalloc = {
    "tcmalloc", {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"}, "libtcmalloc-minimal4"};
inline constexpr KnownMalloc kJemalloc = {"jemalloc", {"libjemalloc.so.2", "libjemalloc.so"}, "libjemalloc2"};

// A library with the interface of tarn_allocator.h becomes the allocator. A malloc replacement takes the place of the
// system heap, for tarn's pools only, and gets every request.
AllocatorChoice load_plugin(const std::string& path, const std::string& options);

}  // namespace tarn
