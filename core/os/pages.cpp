#include "core/os/pages.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace tarn {

// Only for the huge pages that lie wholly within the range. The kernel would later join the ends of adjacent ranges
// into huge pages too, and so make what is unused there resident.
void advise_huge_pages(void* begin, size_t bytes) {
  constexpr Index kHugePage = 2 * kMiB;
  const auto address = reinterpret_cast<Index>(begin);
  const Index skipped = round_up(address, kHugePage) - address;
  const Index length = (static_cast<Index>(bytes) - skipped) / kHugePage * kHugePage;
  if (length > 0) madvise(static_cast<std::byte*>(begin) + skipped, length, MADV_HUGEPAGE);
}

Index resident_pages(void* begin, size_t bytes) {
  const Index page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<Index>(begin);
  const auto size = static_cast<Index>(bytes);
  std::array<unsigned char, 1024> flags;
  Index pages = 0;
  for (Index at = round_up(address, page) - address; at < size; at += std::ssize(flags) * page) {
    const Index length = std::min(size - at, std::ssize(flags) * page);
    if (mincore(static_cast<std::byte*>(begin) + at, length, flags.data()) != 0) break;
    pages += std::count_if(flags.begin(), flags.begin() + ceil_div(length, page),
                           [](unsigned char flag) { return (flag & 1) != 0; });
  }
  return pages;
}

void trim_c_heap() { malloc_trim(0); }

void share_c_heap_among_threads() { mallopt(M_ARENA_MAX, 1); }

}  // namespace tarn
