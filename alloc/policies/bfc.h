#pragma once

#include <map>
#include <set>

#include "alloc/metadata_pool.h"
#include "alloc/reserve.h"

namespace tarn {

// Best fit with coalescing, after ONNX Runtime's arena: chunks are cut from regions that double, and merge with their
// free neighbours when they are released. One ordered set stands in for its bins, which choose the same chunk.
class Bfc final : public Allocator {
 public:
  Bfc(std::pmr::memory_resource& upstream, Index first_region);
  ~Bfc() override { trim(); }

  // Only regions that are wholly free can go.
  void trim() override;

 private:
  struct Chunk {
    Index size;
    Region region;
    bool free;
  };
  using Chunks = std::pmr::map<std::byte*, Chunk>;

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  void add_region(Index needed);
  void add_free_chunk(std::byte* begin, Index size, Region region);
  void absorb_if_free(Chunks::iterator neighbour, Region region, Region& merged);

  std::pmr::memory_resource& upstream_;
  Index first_region_;
  Index next_region_;
  MetadataPool metadata_;
  Chunks chunks_{&metadata_};                                     // by address; they tile the regions
  std::pmr::set<std::pair<Index, std::byte*>> free_{&metadata_};  // by size, then address
  std::pmr::set<std::byte*> free_regions_{&metadata_};            // so that a trim need not look at every free chunk
};

}  // namespace tarn
