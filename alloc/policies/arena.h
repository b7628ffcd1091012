#pragma once

#include <vector>

#include "alloc/metadata_pool.h"
#include "alloc/reserve.h"

namespace tarn {

// A stack (bump) allocator over chunks. A block's space is reused once every block above it is free too. When nothing
// is live, the chunks are replaced by one that is as large as the peak so far, so a steady workload stops going
// upstream.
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

  Block& find(const std::byte* begin);
  Block place(Index size);
  void release_chunks_from(size_t first);

  std::pmr::memory_resource& upstream_;
  Index min_chunk_;
  MetadataPool metadata_;
  std::pmr::vector<Region> chunks_{&metadata_};
  std::pmr::vector<Block> stack_{&metadata_};  // in the order of allocation; the top one is always live
  Index height_ = 0;                           // bytes in stack_
  Index peak_height_ = 0;
};

}  // namespace tarn
