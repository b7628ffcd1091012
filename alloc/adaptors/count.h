#pragma once

#include <algorithm>

#include "alloc/allocator.h"

namespace tarn {

struct Tally {
  Index calls = 0;
  Index live_bytes = 0;
  Index peak_bytes = 0;
};

// An adaptor that counts calls and bytes. Several of these may share a tally.
class Count final : public Allocator {
 public:
  Count(std::pmr::memory_resource& upstream, Tally& tally) : upstream_(upstream), tally_(tally) {}

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    void* block = upstream_.allocate(bytes, alignment);
    ++tally_.calls;
    tally_.live_bytes += static_cast<Index>(bytes);
    tally_.peak_bytes = std::max(tally_.peak_bytes, tally_.live_bytes);
    return block;
  }

  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    upstream_.deallocate(block, bytes, alignment);
    tally_.live_bytes -= static_cast<Index>(bytes);
  }

  std::pmr::memory_resource& upstream_;
  Tally& tally_;
};

}  // namespace tarn
