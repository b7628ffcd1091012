#include <doctest/doctest.h>
#include <sys/resource.h>

#include <deque>
#include <random>

#include "alloc/adaptors/count.h"
#include "alloc/adaptors/first_touch.h"
#include "alloc/adaptors/slab.h"
#include "alloc/metadata_pool.h"
#include "alloc/reserve.h"
#include "alloc/system.h"
#include "core/tensor.h"
#include "tests/alloc/property.h"

namespace tarn::test {
namespace {

struct AllocatorFixture {
  Allocator& make(std::string_view name) { return *(allocator = choose_allocator(name).make(system)); }
  Buffer<char> take(Index bytes) const { return {*allocator, 1, bytes}; }

  UnreliableMemory system;
  std::unique_ptr<Allocator> allocator;
};

}  // namespace

TEST_CASE_FIXTURE(AllocatorFixture,
                  "every allocator gives aligned blocks that never overlap, keep their contents, and all go back") {
  for (const std::string& name : all_allocators()) {
    CAPTURE(name);
    check_allocator(choose_allocator(name).make(system), system, *host_device(), 5000);
  }
}

#if defined(TARN_ADDRESS_SANITIZER)
TEST_CASE_FIXTURE(AllocatorFixture, "what is free, and what lies between blocks, is poisoned") {
  for (const char* name : {"arena", "caching", "bfc"}) {
    make(name);
    const Buffer<char> first = take(1024);
    const char* freed = take(1024).data();
    CHECK(__asan_region_is_poisoned(first.data(), 1024) == nullptr);
    CHECK(__asan_address_is_poisoned(first.data() + 1024));
    CHECK(__asan_address_is_poisoned(freed));
  }
}
#endif

TEST_CASE_FIXTURE(AllocatorFixture, "the arena merges its chunks into one, and then stays away from its upstream") {
  make("arena");
  const auto work = [&] { const std::array blocks = {take(1000), take(3 * kMiB), take(2 * kMiB)}; };
  work();
  work();
  CHECK(system.live_blocks == 1);
  CHECK(system.live_bytes < 5 * kMiB + 2000);
  const Index calls = system.calls;
  work();
  CHECK(system.calls == calls);
}

TEST_CASE_FIXTURE(AllocatorFixture, "the arena shrinks once the work has, but not while large steps keep coming") {
  make("arena");
  const auto work = [&](int light_steps) {
    take(20 * kMiB);
    for (int i = 0; i < light_steps; ++i) take(3 * kMiB);
  };
  for (int i = 0; i < 5; ++i) work(4);
  CHECK(system.calls == 1);
  work(100);
  CHECK(system.calls == 2);
  CHECK(system.live_bytes < 3 * kMiB + 1000);
}

TEST_CASE_FIXTURE(AllocatorFixture, "the arena reuses the free chunks beneath a live block, and a trim returns them") {
  make("arena:chunk=0");
  std::array blocks = {take(kMiB), take(kMiB), take(kMiB)};
  const void* lowest = blocks[0].data();
  for (const int i : {1, 0}) blocks[i] = {};
  CHECK(take(kMiB).data() == lowest);
  CHECK(system.calls == 3);
  allocator->trim();
  CHECK(system.live_blocks == 1);
}

TEST_CASE_FIXTURE(AllocatorFixture, "the arena stays near what is live when blocks are freed oldest first") {
  constexpr Index kBytes = 4000;
  constexpr Index kLive = 1000;
  make("arena");
  std::deque<Buffer<char>> blocks;
  for (Index i = 0; i < 20 * kLive; ++i) {
    if (i >= kLive) blocks.pop_front();
    blocks.push_back(take(kBytes));
  }
  CHECK(system.live_bytes < kLive * kBytes * 5 / 4);
  blocks.clear();
  take(kBytes);
  CHECK(system.live_bytes <= 2 * kLive * padded_size(kBytes));
}

TEST_CASE_FIXTURE(AllocatorFixture, "no policy goes on growing while blocks are replaced at random") {
  for (const char* name : {"arena:chunk=0", "caching", "caching:match=exact", "bfc:region=1"}) {
    CAPTURE(name);
    make(name);
    std::vector<Buffer<char>> blocks(200);
    std::mt19937 random(1);
    const auto reserved_after = [&](int steps) {
      for (int step = 0; step < steps; ++step) blocks[random() % blocks.size()] = take(1000);
      return system.live_bytes;
    };
    const Index early = reserved_after(5000);
    CHECK(reserved_after(50000) < 2 * early);
  }
}

#if !defined(TARN_SANITIZER)  // the sanitizers need to map memory themselves
namespace {

// Runs `work` while no new page can be mapped, and returns whether it ran out of memory.
bool fails_without_new_pages(const auto& work) {
  rlimit usual = {};
  REQUIRE(getrlimit(RLIMIT_AS, &usual) == 0);
  const rlimit none = {0, usual.rlim_max};
  bool has_failed = false;
  REQUIRE(setrlimit(RLIMIT_AS, &none) == 0);
  try {
    work();
  } catch (const std::bad_alloc&) {
    has_failed = true;
  }
  REQUIRE(setrlimit(RLIMIT_AS, &usual) == 0);
  return has_failed;
}

}  // namespace

TEST_CASE_FIXTURE(AllocatorFixture, "no block is lost, and no release fails, if there is no memory for bookkeeping") {
  for (const std::string name : {"arena:chunk=0", "caching", "bfc:region=1", "first touch"}) {
    CAPTURE(name);
    allocator = name == "first touch" ? std::make_unique<FirstTouch>(system) : choose_allocator(name).make(system);
    system.deallocate(system.allocate(4096, kCacheLine), 4096, kCacheLine);  // so that the heap has room
    fails_without_new_pages([&] { take(64); });
    take(64);
    allocator->trim();
    CHECK(system.live_blocks == 0);
  }
}

TEST_CASE_FIXTURE(AllocatorFixture, "bfc needs no memory to release blocks that do not merge") {
  constexpr size_t kBlocks = 10000;
  constexpr size_t kBytes = 256;
  make("bfc:region=4MiB");
  take(kBytes);
  std::vector<void*> blocks;
  blocks.reserve(kBlocks);
  CHECK(fails_without_new_pages([&] {
    while (blocks.size() < kBlocks) blocks.push_back(allocator->allocate(kBytes, kCacheLine));
  }));
  CHECK_FALSE(fails_without_new_pages([&] {
    for (const size_t first : {0, 1}) {
      for (size_t i = first; i < blocks.size(); i += 2) allocator->deallocate(blocks[i], kBytes, kCacheLine);
    }
  }));
  allocator->trim();
  CHECK(system.live_blocks == 0);
}
#endif

TEST_CASE("a metadata pool recycles nodes and arrays") {
  MetadataPool pool;
  for (const size_t bytes : {0, 24, 512, 513, 100000}) {
    void* block = pool.allocate(bytes);
    CHECK(pool.allocate(bytes) != block);
    pool.deallocate(block, bytes);
    CHECK(pool.allocate(2 * bytes + 32) != block);
    CHECK(pool.allocate(bytes) == block);
  }
}

TEST_CASE_FIXTURE(AllocatorFixture,
                  "caching serves nearby sizes from one class, and drops what has been idle longest") {
  make("caching:cap=20000");
  const void* block = take(4200).data();
  CHECK(take(5000).data() == block);
  take(8000);
  take(4500);
  CHECK(system.calls == 2);
  take(10000);  // 5120 + 8192 + 10240 is over the cap
  take(30000);  // and this one is on its own
  CHECK(system.live_bytes == 5120 + 10240);
}

TEST_CASE_FIXTURE(AllocatorFixture,
                  "with match=exact, caching drops everything once nothing is live and it is over its cap") {
  make("caching:match=exact:cap=10000");
  take(4200);
  take(4200);
  CHECK(system.calls == 1);
  {
    const Buffer<char> live = take(10);
    take(4400);
    take(4600);
    CHECK(system.live_blocks == 4);
  }
  CHECK(system.live_blocks == 0);
}

TEST_CASE_FIXTURE(AllocatorFixture, "bfc takes the best fit, merges neighbours, and doubles its regions") {
  make("bfc:region=64KiB");
  std::array blocks = {take(4000), take(100), take(1000), take(100)};
  const std::array<const void*, 2> holes = {blocks[0].data(), blocks[2].data()};
  for (const int i : {0, 2}) blocks[i] = {};
  CHECK(take(900).data() == holes[1]);
  blocks[1] = {};
  CHECK(take(5300).data() == holes[0]);
  CHECK(system.calls == 1);

  take(62000);
  CHECK(system.live_bytes == (64 + 128) * 1024);
  allocator->trim();
  CHECK(system.live_bytes == 64 * 1024);
}

TEST_CASE("a slab takes one block, and passes on what does not fit") {
  Tally tally;
  Count upstream(system_heap(), tally);
  {
    Slab slab(upstream, 1024);
    const Buffer<char> first(slab, 1, 100);
    const Buffer<char> second(slab, 1, 700);
    CHECK(second.data() == first.data() + 128);
    CHECK(tally.live_bytes == 1024);
    const Buffer<char> third(slab, 1, 500);
    CHECK(tally.live_bytes == 1524);
  }
  CHECK(tally.live_bytes == 0);
}

}  // namespace tarn::test
