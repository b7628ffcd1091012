#pragma once

#include "alloc/allocator.h"

namespace tarn {

struct OverLimit : std::bad_alloc {};

// An adaptor that refuses requests beyond a budget of bytes. Several of these may share one budget.
class Limit final : public Allocator {
 public:
  Limit(std::pmr::memory_resource& upstream, Index& budget) : upstream_(upstream), budget_(budget) {}

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    if (checked_size(bytes) > budget_) throw OverLimit();
    void* block = upstream_.allocate(bytes, alignment);
    budget_ -= checked_size(bytes);
    return block;
  }

  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    upstream_.deallocate(block, bytes, alignment);
    budget_ += checked_size(bytes);
  }

  std::pmr::memory_resource& upstream_;
  Index& budget_;
};

}  // namespace tarn
