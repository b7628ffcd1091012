#pragma once

#include <deque>
#include <map>

#include "alloc/metadata_pool.h"
#include "alloc/reserve.h"

namespace tarn {

// A caching allocator: it keeps freed blocks in free lists by size, and hands out the most recently freed first.
class Caching final : public Allocator {
 public:
  enum class Match {
    // Four size classes per power of two, so that sizes which creep up with the context still hit. Beyond the cap, the
    // least recently used blocks are evicted.
    kClass,
    // ExecuTorch's policy. Beyond the cap everything goes, once nothing is live.
    kExact,
  };

  // `cap` is on the bytes kept idle.
  Caching(std::pmr::memory_resource& upstream, Match match, Index cap)
      : upstream_(upstream), match_(match), cap_(cap) {}
  ~Caching() override { trim(); }

  void trim() override;

 private:
  struct Idle {
    std::byte* begin;
    Index since;
  };

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  Index size_for(size_t bytes) const;
  void evict_oldest();

  std::pmr::memory_resource& upstream_;
  Match match_;
  Index cap_;
  MetadataPool metadata_;
  std::pmr::map<Index, std::pmr::deque<Idle>> lists_{&metadata_};  // by size; each has its oldest block first
  Index idle_bytes_ = 0;
  Index live_blocks_ = 0;
  Index clock_ = 0;
};

}  // namespace tarn
