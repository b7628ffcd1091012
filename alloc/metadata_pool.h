#pragma once

#include <array>
#include <utility>

#include "alloc/system.h"

namespace tarn {

// Memory for the bookkeeping of allocators and of what observes them. It lies outside the C heap, where a small record
// that lives long would pin the memory around it, and so add to the fragmentation that is being measured.
//
// Nodes are recycled in constant time, which std::pmr's pools do not promise: libstdc++'s searches all its chunks.
// Larger blocks are not recycled, which suits arrays that only grow.
class MetadataPool final : public Allocator {
  static constexpr size_t kUnit = alignof(std::max_align_t);
  static constexpr size_t kLargestNode = 512;

  struct FreeNode {
    FreeNode* next;
  };

  static size_t units_in(size_t bytes) { return (std::max<size_t>(bytes, 1) + kUnit - 1) / kUnit; }

  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    const size_t units = units_in(bytes);
    if (bytes > kLargestNode || free_[units] == nullptr) return growth_.allocate(units * kUnit, kUnit);
    return std::exchange(free_[units], free_[units]->next);
  }

  void do_deallocate(void* block, size_t bytes, size_t /*alignment*/) override {
    if (bytes <= kLargestNode) free_[units_in(bytes)] = new (block) FreeNode{free_[units_in(bytes)]};
  }

  std::pmr::monotonic_buffer_resource growth_{65536, &system_pages()};
  std::array<FreeNode*, kLargestNode / kUnit + 1> free_ = {};  // by their size in units
};

}  // namespace tarn
