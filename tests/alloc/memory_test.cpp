#include "alloc/memory/memory.h"

#include <doctest/doctest.h>

#include "alloc/policies/malloc.h"
#include "core/tensor.h"
#include "tests/unreliable_memory.h"

namespace tarn::test {

TEST_CASE("each pool is counted apart, and the total's peak is not the sum of theirs") {
  Memory memory(choose_allocator("malloc"));
  for (int round = 0; round < 5; ++round) Buffer<char>(memory.temporaries(), 1, 3000);
  const Buffer<char> block(memory.cache(), 1, 2000);
  const Usage temporaries = memory.usage(Pool::kTemporaries);
  CHECK(temporaries.requested.calls == 5);
  CHECK(temporaries.hit_rate() == 0);
  CHECK(memory.usage(Pool::kCache).reserved.peak_bytes == 2000);
  CHECK(memory.usage().reserved.calls == 6);
  CHECK(memory.usage().requested.peak_bytes == 3000);

  Memory caching(choose_allocator("caching"));
  for (int round = 0; round < 5; ++round) Buffer<char>(caching.temporaries(), 1, 3000);
  CHECK(caching.usage().hit_rate() == doctest::Approx(0.8));
}

TEST_CASE("page faults are put down to the pool that was touched") {
  for (const Pool pool : kPools) {
    AllocatorChoice choice = choose_allocator("malloc");
    choice.system = &system_pages();
    Memory memory(choice);
    const Buffer<char> untouched(memory.pool(pool == Pool::kCache ? Pool::kTemporaries : Pool::kCache), 64, kMiB);
    const Buffer<char> touched(memory.pool(pool), 64, kMiB);
    memory.reset_counts();
    std::ranges::fill(touched.span(), 1);
    CHECK(memory.usage(pool).page_faults >= 32);  // with huge pages
    CHECK(memory.usage(pool).page_faults > memory.usage().page_faults / 2);
  }
}

TEST_CASE("the limit covers weights and both pools, and reserves are trimmed before a request is refused") {
  for (const std::string& name : all_allocators()) {
    CAPTURE(name);
    UnreliableMemory system;
    Memory memory(system.under(name), {.limit = 10 * kMiB});
    const Buffer<char> weights(memory.weights(), 4, kMiB);
    CHECK_NOTHROW(Buffer<char>(memory.temporaries(), 1, 4'000'000));
    const Buffer<char> block(memory.cache(), 1, 4'000'000);
    CHECK_THROWS_AS(Buffer<char>(memory.temporaries(), 3, kMiB), OverLimit);
    CHECK_NOTHROW(Buffer<char>(memory.temporaries(), 1, kMiB));
    CHECK(memory.usage().reserved.peak_bytes <= 6 * kMiB);
  }
}

TEST_CASE("the limit also holds for an allocator that goes around its upstream") {
  const auto make = [](std::pmr::memory_resource& /*upstream*/) { return std::make_unique<Malloc>(system_heap()); };
  Memory memory({.name = "rogue", .make = make}, {.limit = 3 * kMiB});
  const Buffer<char> weights(memory.weights(), 2, kMiB);
  CHECK_THROWS_AS(Buffer<char>(memory.temporaries(), 2, kMiB), OverLimit);
}

}  // namespace tarn::test
