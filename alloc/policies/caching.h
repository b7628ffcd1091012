#pragma once

#include <map>
#include <vector>

#include "alloc/reserve.h"

namespace tarn {

// Keeps freed blocks in lists by size, and hands out the most recently freed first.
class Caching final : public Allocator {
 public:
  enum class Match {
    // Four sizes to a doubling, so that sizes which creep up with the context still hit. Beyond the cap, the blocks
    // that have been idle longest go.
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
  Ledger ledger_;
  std::pmr::map<Index, std::pmr::vector<Idle>> lists_{ledger_.get()};  // by size; each has its oldest block first
  Index idle_bytes_ = 0;
  Index live_blocks_ = 0;
  Index clock_ = 0;
};

}  // namespace tarn
