#pragma once

#include <array>
#include <bit>
#include <utility>

#include "alloc/system.h"

namespace tarn {

// Memory for the bookkeeping of allocators and of what observes them. It lies outside the C heap, where a small record
// that lives long would pin the memory around it, and so add to the fragmentation that is being measured.
//
// It recycles blocks in constant time, which std::pmr's pools do not promise: libstdc++'s searches all its chunks.
class MetadataPool final : public Allocator {
  static constexpr size_t kUnit = alignof(std::max_align_t);
  static constexpr size_t kLargestNode = 512;

  struct FreeBlock {
    FreeBlock* next;
  };

  // Nodes are rounded up to a unit, and arrays to a power of two.
  static size_t size_for(size_t bytes) {
    return bytes > kLargestNode ? std::bit_ceil<size_t>(checked_size(bytes)) : round_up(checked_size(bytes), kUnit);
  }
  FreeBlock*& free_list(size_t size) {
    return size > kLargestNode ? arrays_[std::countr_zero(size)] : nodes_[size / kUnit];
  }

  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    FreeBlock*& first = free_list(size_for(bytes));
    return first == nullptr ? growth_.allocate(size_for(bytes), kUnit) : std::exchange(first, first->next);
  }

  void do_deallocate(void* block, size_t bytes, size_t /*alignment*/) override {
    FreeBlock*& first = free_list(size_for(bytes));
    first = new (block) FreeBlock{first};
  }

  std::pmr::monotonic_buffer_resource growth_{65536, &system_small_pages()};
  std::array<FreeBlock*, kLargestNode / kUnit + 1> nodes_ = {};
  std::array<FreeBlock*, 64> arrays_ = {};
};

}  // namespace tarn
