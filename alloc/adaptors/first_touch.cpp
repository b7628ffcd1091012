#include "alloc/adaptors/first_touch.h"

#include "core/os/pages.h"

namespace tarn {

Index FirstTouch::pages() const {
  Index pages = balance_;
  for (const auto& [block, bytes] : live_) pages += resident_pages(block, bytes);
  return std::max<Index>(pages, 0);
}

void* FirstTouch::do_allocate(size_t bytes, size_t alignment) {
  void* block = upstream_.allocate(bytes, alignment);
  try {
    live_.emplace(block, bytes);
  } catch (const std::bad_alloc&) {
    upstream_.deallocate(block, bytes, alignment);
    throw;
  }
  balance_ -= resident_pages(block, bytes);
  return block;
}

void FirstTouch::do_deallocate(void* block, size_t bytes, size_t alignment) {
  balance_ += resident_pages(block, bytes);
  live_.erase(block);
  upstream_.deallocate(block, bytes, alignment);
}

}  // namespace tarn
