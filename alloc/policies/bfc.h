#pragma once

#include <map>
#include <set>
#include <utility>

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
  using FreeList = std::pmr::set<std::pair<Index, std::byte*>>;  // by size, then address

  struct Chunk {
    bool is_free() const { return free_list_node.empty(); }

    Index size;
    Region region;
    FreeList::node_type free_list_node = {};  // kept here while the chunk is in use, so that a release cannot fail
  };
  using Chunks = std::pmr::map<std::byte*, Chunk>;

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  void add_region(Index needed);
  void add_free_chunk(std::byte* begin, Index size, Region region);

  std::pmr::memory_resource& upstream_;
  Index first_region_;
  Index next_region_;
  MetadataPool metadata_;
  Chunks chunks_{&metadata_};  // by address; they tile the regions
  FreeList free_{&metadata_};
};

}  // namespace tarn
