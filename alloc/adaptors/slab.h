#pragma once

#include <functional>
#include <utility>

#include "alloc/reserve.h"

namespace tarn {

// A monotonic allocator over one block, whose size is known beforehand. Requests that do not fit go upstream.
class Slab final : public Allocator {
 public:
  Slab(std::pmr::memory_resource& upstream, Index bytes)
      : upstream_(upstream), region_(bytes > 0 ? Region::take(upstream, bytes) : Region{}) {}
  ~Slab() override {
    if (region_.size > 0) region_.give_back(upstream_);
  }

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    if (used_ + padded_size(bytes) > region_.size) return upstream_.allocate(bytes, alignment);
    std::byte* block = region_.begin + std::exchange(used_, used_ + padded_size(bytes));
    unpoison(block, bytes);
    return block;
  }

  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    const std::less<const void*> below;
    if (below(block, region_.begin) || !below(block, region_.begin + used_))
      upstream_.deallocate(block, bytes, alignment);
  }

  std::pmr::memory_resource& upstream_;
  Region region_;
  Index used_ = 0;
};

}  // namespace tarn
