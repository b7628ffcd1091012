#include "alloc/plugins/foreign_heap.h"

#include <cstring>
#include <list>

namespace tarn {
namespace {

class ForeignHeap final : public Allocator {
 public:
  explicit ForeignHeap(Library library) : library_(std::move(library)) {
    if (free_ != nullptr && (has_aligned() || malloc_ != nullptr)) return;
    throw Error(At(library_.path()), "not an allocator: it defines neither tarn_allocator_plugin nor malloc and free",
                "give another library");
  }

  // There is no standard call for this.
  void trim() override {
    if (auto* mimalloc = library_.find<void(bool)>("mi_collect")) mimalloc(true);
    if (auto* tcmalloc = library_.find<void()>("MallocExtension_ReleaseFreeMemory")) tcmalloc();
    if (auto* jemalloc = library_.find<int(const char*, void*, size_t*, void*, size_t)>("mallctl")) {
      jemalloc("arena.4096.purge", nullptr, nullptr, nullptr, 0);  // that number stands for all arenas
    }
  }

 private:
  bool has_aligned() const { return posix_memalign_ != nullptr || aligned_alloc_ != nullptr; }

  void* do_allocate(size_t bytes, size_t alignment) override {
    const Index size = checked_size(bytes);
    const Index step = std::max<Index>(static_cast<Index>(alignment), sizeof(void*));
    if (void* block = nullptr; posix_memalign_ != nullptr) {
      return library_.checked(posix_memalign_(&block, step, size) == 0 ? block : nullptr, step);
    }
    if (aligned_alloc_ != nullptr) return library_.checked(aligned_alloc_(step, round_up(size, step)), step);

    // With malloc alone: over-allocate, and store the original pointer just before the aligned block.
    auto* whole = static_cast<std::byte*>(library_.checked(malloc_(size + step), sizeof(void*)));
    std::byte* block = whole + (step - reinterpret_cast<Index>(whole) % step);
    std::memcpy(block - sizeof(void*), &whole, sizeof(void*));
    return block;
  }

  void do_deallocate(void* block, size_t /*bytes*/, size_t /*alignment*/) override {
    free_(has_aligned() ? block : static_cast<void**>(block)[-1]);
  }

  Library library_;
  int (*posix_memalign_)(void**, size_t, size_t) = library_.find<int(void**, size_t, size_t)>("posix_memalign");
  void* (*aligned_alloc_)(size_t, size_t) = library_.find<void*(size_t, size_t)>("aligned_alloc");
  void* (*malloc_)(size_t) = library_.find<void*(size_t)>("malloc");
  void (*free_)(void*) = library_.find<void(void*)>("free");
};

}  // namespace

Allocator& foreign_heap(const Library& library) {
  static std::list<ForeignHeap> heaps;
  return heaps.emplace_back(library);
}

}  // namespace tarn
