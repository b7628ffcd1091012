#pragma once

#include <unordered_map>

#include "alloc/metadata_pool.h"

namespace tarn {

// An adaptor that counts the pages that became resident while they were in one of its blocks. The kernel counts page
// faults only by process; this gives one pool's share. It costs a system call per request, so it suits long-lived
// blocks.
class FirstTouch final : public Allocator {
 public:
  explicit FirstTouch(std::pmr::memory_resource& upstream) : upstream_(upstream) {}

  Index pages() const;

 private:
  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  std::pmr::memory_resource& upstream_;
  MetadataPool metadata_;
  std::pmr::unordered_map<void*, size_t> live_{&metadata_};
  Index balance_ = 0;  // pages resident when blocks were released, less those when they were handed out
};

}  // namespace tarn
