#pragma once

#include "alloc/allocator.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(begin, bytes) ((void)(begin), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(begin, bytes) ((void)(begin), (void)(bytes))
#endif

// What the allocators that hold memory in reserve have in common.
namespace tarn {

// These tell AddressSanitizer which parts of a reserve are handed out, and cost nothing in other builds.
inline void poison(const void* begin, size_t bytes) { ASAN_POISON_MEMORY_REGION(begin, bytes); }
inline void unpoison(const void* begin, size_t bytes) { ASAN_UNPOISON_MEMORY_REGION(begin, bytes); }

// The room that a request takes, in multiples of `unit`. Under the sanitizer, a poisoned gap follows each block.
inline Index padded_size(size_t bytes, Index unit = kCacheLine) {
#if defined(TARN_ADDRESS_SANITIZER)
  return round_up(checked_size(bytes) + 1, unit);
#else
  return round_up(checked_size(bytes), unit);
#endif
}

// One block from the upstream resource.
struct Region {
  static Region take(std::pmr::memory_resource& upstream, Index size) {
    const Region region = {static_cast<std::byte*>(upstream.allocate(size, kCacheLine)), size};
    poison(region.begin, size);
    return region;
  }

  // Falls back to `needed` bytes if the upstream refuses `wanted`.
  static Region take(std::pmr::memory_resource& upstream, Index wanted, Index needed) {
    if (wanted <= needed) return take(upstream, needed);
    try {
      return take(upstream, wanted);
    } catch (const std::bad_alloc&) {
      return take(upstream, needed);
    }
  }

  void give_back(std::pmr::memory_resource& upstream) const {
    unpoison(begin, size);
    upstream.deallocate(begin, size, kCacheLine);
  }

  std::byte* begin;
  Index size;
};

}  // namespace tarn
