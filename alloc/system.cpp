#include "alloc/system.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/os/pages.h"

namespace tarn {
namespace {

class Heap final : public Allocator {
  void trim() override { trim_c_heap(); }
  void* do_allocate(size_t bytes, size_t alignment) override {
    void* block = nullptr;
    if (posix_memalign(&block, std::max(alignment, sizeof(void*)), checked_size(bytes)) != 0) throw std::bad_alloc();
    return block;
  }
  void do_deallocate(void* block, size_t /*bytes*/, size_t /*alignment*/) override { std::free(block); }
};

class Pages final : public Allocator {
 public:
  explicit Pages(bool are_huge) : are_huge_(are_huge) {}

 private:
  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    if (are_huge_) advise_huge_pages(block, bytes);
    return block;
  }
  void do_deallocate(void* block, size_t bytes, size_t /*alignment*/) override { munmap(block, bytes); }

  bool are_huge_;
};

class Placeholders final : public Allocator {
  void* do_allocate(size_t /*bytes*/, size_t /*alignment*/) override { return this; }
  void do_deallocate(void* /*block*/, size_t /*bytes*/, size_t /*alignment*/) override {}
};

}  // namespace

Allocator& system_placeholders() {
  static Placeholders placeholders;
  return placeholders;
}

Allocator& system_heap() {
  static Heap heap;
  return heap;
}

Allocator& system_pages() {
  static Pages pages(/*are_huge=*/true);
  return pages;
}

Allocator& system_small_pages() {
  static Pages pages(/*are_huge=*/false);
  return pages;
}

}  // namespace tarn
