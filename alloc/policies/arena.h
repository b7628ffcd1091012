#pragma once

#include <vector>

#include "alloc/reserve.h"

namespace tarn {

// Bumps a pointer through chunks. A block's space comes back once every block above it is free too. When nothing is
// live, several chunks give way to one that holds the highest stack seen, so a steady workload stops going upstream.
class Arena final : public Allocator {
 public:
  Arena(std::pmr::memory_resource& upstream, Index min_chunk) : upstream_(upstream), min_chunk_(min_chunk) {}
  ~Arena() override { release_chunks_from(0); }

  void trim() override;

 private:
  struct Block {
    std::byte* begin;
    Index size;
    size_t chunk;
    bool live;
  };

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  Block place(Index size);
  void release_chunks_from(size_t first);

  std::pmr::memory_resource& upstream_;
  Index min_chunk_;
  Ledger ledger_;
  std::pmr::vector<Region> chunks_{ledger_.get()};
  std::pmr::vector<Block> stack_{ledger_.get()};  // in the order of allocation; the top one is always live
  Index height_ = 0;                              // bytes in stack_
  Index peak_height_ = 0;
};

}  // namespace tarn
