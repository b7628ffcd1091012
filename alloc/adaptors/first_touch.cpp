#include "alloc/adaptors/first_touch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

namespace tarn {
namespace {

// Of the pages that start within the block, so that neighbours share none.
Index resident_pages(void* block, size_t bytes) {
  const Index page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<Index>(block);
  const auto size = static_cast<Index>(bytes);
  std::array<unsigned char, 1024> flags;
  Index pages = 0;
  for (Index at = round_up(address, page) - address; at < size; at += std::ssize(flags) * page) {
    const Index length = std::min(size - at, std::ssize(flags) * page);
    if (mincore(static_cast<std::byte*>(block) + at, length, flags.data()) != 0) break;
    pages += std::count_if(flags.begin(), flags.begin() + ceil_div(length, page),
                           [](unsigned char flag) { return (flag & 1) != 0; });
  }
  return pages;
}

}  // namespace

Index FirstTouch::pages() const {
  Index pages = balance_;
  for (const auto& [block, bytes] : live_) pages += resident_pages(block, bytes);
  return std::max<Index>(pages, 0);
}

void* FirstTouch::do_allocate(size_t bytes, size_t alignment) {
  void* block = upstream_.allocate(bytes, alignment);
  live_.emplace(block, bytes);
  balance_ -= resident_pages(block, bytes);
  return block;
}

void FirstTouch::do_deallocate(void* block, size_t bytes, size_t alignment) {
  balance_ += resident_pages(block, bytes);
  live_.erase(block);
  upstream_.deallocate(block, bytes, alignment);
}

}  // namespace tarn
