#include <doctest/doctest.h>

#include "tests/alloc/property.h"
#include "tests/cuda/rig.h"

namespace tarn::test {
namespace {

// Many times what the driver takes at once.
constexpr Index kLarge = 128 * kMiB;

struct PoolRig {
  explicit PoolRig(std::string_view name, Index limit = kMaxBytes)
      : memory(choose_allocator(name, cuda::open_gpu(0)), {.limit = limit}) {}

  Buffer<std::byte> take(Index bytes) { return {memory.temporaries(), 1, bytes}; }
  DriverFigures figures() const { return *memory.usage(Pool::kTemporaries).driver; }

  void synchronize() {
    const Buffer<std::byte> block(memory.device().heap(), 1, 1);  // whose release waits for the stream
  }

  Memory memory;
};

}  // namespace

TEST_CASE("every allocator on a GPU gives aligned blocks that never overlap, keep their contents, and all go back") {
  const std::shared_ptr<Device> gpu = cuda::open_gpu(0);
  for (const char* name : {"cuda-pool", "cuda-pool:threshold=0", "malloc", "arena", "caching", "bfc"}) {
    INFO(std::string_view(name));
    const AllocatorChoice choice = choose_allocator(name, gpu);
    UnreliableMemory system(*choice.system);
    check_allocator(choice.make(system), system, *gpu, 1500);
  }
}

TEST_CASE("the pool keeps what is freed until it is trimmed, and its figures are the driver's") {
  PoolRig rig("cuda-pool");
  for (int i = 0; i < 3; ++i) {
    const Buffer<std::byte> block = rig.take(kLarge);
    rig.synchronize();
    CHECK(rig.figures().used == kLarge);
  }
  rig.synchronize();
  CHECK(rig.figures().used == 0);
  CHECK(rig.figures().reserved >= kLarge);
  CHECK(rig.memory.usage().reserved.live_bytes == rig.figures().reserved);
  CHECK(rig.memory.usage().reserved.calls == 1);

  rig.take(kLarge);  // whose release the stream has yet to reach
  rig.memory.trim();
  CHECK(rig.figures().reserved == 0);
  CHECK(rig.figures().peak_used == kLarge);
  CHECK(rig.memory.usage().reserved.live_bytes == 0);
  CHECK(rig.memory.usage().reserved.peak_bytes == rig.figures().peak_reserved);
}

TEST_CASE("the pool follows threshold= and keep=") {
  PoolRig eager("cuda-pool:threshold=0");
  for (int i = 0; i < 3; ++i) {
    eager.take(kLarge);
    eager.synchronize();
    CHECK(eager.figures().reserved == 0);
  }
  CHECK(eager.memory.usage().reserved.calls == 3);

  PoolRig keeping("cuda-pool:keep=128MiB");
  { const std::array blocks = {keeping.take(kLarge), keeping.take(kLarge), keeping.take(kLarge)}; }
  keeping.memory.trim();
  CHECK(keeping.figures().reserved >= kLarge);
  CHECK(keeping.figures().reserved < 2 * kLarge);
}

TEST_CASE("the pool stays within the memory limit, and makes room by trimming") {
  PoolRig rig("cuda-pool:keep=1GiB", 5 * kLarge / 2);
  rig.take(kLarge);
  const Buffer<std::byte> block = rig.take(2 * kLarge);
  CHECK_THROWS_AS(rig.take(kLarge), OverLimit);
  CHECK(rig.figures().used == 2 * kLarge);
  CHECK(rig.figures().reserved <= 5 * kLarge / 2);
}

TEST_CASE("one pool gives up even what it was told to keep, when the other needs the room") {
  PoolRig rig("cuda-pool:keep=1GiB", 5 * kLarge / 2);
  rig.take(2 * kLarge);
  const Buffer<std::byte> block(rig.memory.cache(), 1, kLarge);
  CHECK(rig.figures().reserved == 0);
  CHECK(rig.memory.usage().reserved.peak_bytes <= 5 * kLarge / 2);
}

TEST_CASE("the pool frees what is still live when it goes") {
  const std::shared_ptr<Device> gpu = cuda::open_gpu(0);
  UnreliableMemory system(system_placeholders());
  const Index before = gpu->available_bytes();
  std::unique_ptr<Allocator> pool = gpu->make_pool(system, {});
  gpu->write(std::array{std::byte{1}}, pool->allocate(2 * kLarge));
  CHECK(gpu->available_bytes() < before - kLarge);
  pool.reset();
  CHECK(gpu->available_bytes() > before - kLarge);
  CHECK(system.live_bytes == 0);
}

}  // namespace tarn::test
