#pragma once

#include "alloc/allocator.h"

namespace tarn {

// Passes every request upstream.
class Malloc final : public Allocator {
 public:
  explicit Malloc(std::pmr::memory_resource& upstream) : upstream_(upstream) {}

 private:
  void* do_allocate(size_t bytes, size_t alignment) override { return upstream_.allocate(bytes, alignment); }
  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    upstream_.deallocate(block, bytes, alignment);
  }

  std::pmr::memory_resource& upstream_;
};

}  // namespace tarn
