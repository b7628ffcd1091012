#pragma once

#include <vector>

#include "alloc/metadata_pool.h"
#include "alloc/reserve.h"

namespace tarn {

// A stack (bump) allocator over chunks. A block's space is reused once every block above it in its chunk is free too.
// When nothing is live, the chunks are replaced by one that would have served the peak so far, so a steady workload
// stops going upstream. That chunk shrinks again once the workload has.
class Arena final : public Allocator {
 public:
  Arena(std::pmr::memory_resource& upstream, Index min_chunk) : upstream_(upstream), min_chunk_(min_chunk) {}
  ~Arena() override { release_chunks_from(0); }

  // Only chunks that are wholly free can go.
  void trim() override;

 private:
  struct Block {
    Index offset;
    bool live;
  };

  struct Chunk {
    bool holds(const void* block) const;
    std::byte* push(Index size);
    void release(const void* block);

    Region region;
    std::pmr::vector<Block> stack;  // the top one is always live
    Index used = 0;                 // by the stack
    Index base = 0;                 // the arena's height when the stack was begun
  };

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  Chunk& top() { return chunks_[in_use_ - 1]; }
  // What the live blocks would span if there were only one chunk.
  Index height() { return in_use_ == 0 ? 0 : top().base + top().used; }
  void rewind();
  void begin_chunk(Index size);
  Index next_chunk_size(Index size) const;
  void release_chunks_from(size_t first);

  std::pmr::memory_resource& upstream_;
  Index min_chunk_;
  MetadataPool metadata_;
  std::pmr::vector<Chunk> chunks_{&metadata_};  // those in use, in the order of their use, and then the free ones
  size_t in_use_ = 0;
  Index live_bytes_ = 0;
  Index peak_live_bytes_ = 0;
  Index peak_height_ = 0;
  int light_rounds_ = 0;     // in a row; a round ends when nothing is live
  Index recent_height_ = 0;  // the peak of those and of this one
};

}  // namespace tarn
