#pragma once

#include <cstring>
#include <limits>

#include "alloc/memory/registry.h"

namespace tarn::test {

// An upstream that can be told to refuse calls. On the host, its fresh blocks are full of NaN.
class UnreliableMemory final : public Allocator {
 public:
  static constexpr Index kNever = std::numeric_limits<Index>::max();

  UnreliableMemory() = default;
  explicit UnreliableMemory(Allocator& source) : source_(source) {}

  Index calls = 0;
  Index first_failing_call = kNever;
  Index last_failing_call = kNever;
  Index live_blocks = 0;
  Index live_bytes = 0;

  // That allocator, over this.
  AllocatorChoice under(std::string_view allocator) {
    AllocatorChoice choice = choose_allocator(allocator);
    choice.system = this;
    return choice;
  }

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    const Index call = calls++;
    if ((call >= first_failing_call && call <= last_failing_call) || bytes > 1024 * kMiB) throw std::bad_alloc();
    void* block = source_.allocate(bytes, alignment);
    ++live_blocks;
    live_bytes += static_cast<Index>(bytes);
    return &source_ == &system_heap() ? std::memset(block, 0xFF, bytes) : block;
  }
  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    --live_blocks;
    live_bytes -= static_cast<Index>(bytes);
    source_.deallocate(block, bytes, alignment);
  }

  Allocator& source_ = system_heap();
};

// Every allocator of the host that draws from an upstream, in each of its policies.
inline std::vector<std::string> all_allocators() {
  std::vector<std::string> names = {"caching:match=exact:cap=100K", "caching:cap=100K", "arena:chunk=0", "bfc:region=1",
                                    std::string("plugin:") + TARN_EXAMPLE_PLUGIN};
  for (const AllocatorKind& kind : allocator_kinds()) {
    if (kind.is_built_in && kind.name != kCudaPool) names.emplace_back(kind.name);
  }
  return names;
}

}  // namespace tarn::test
