// Tests that need the stand-in itself, and above all that it catches what a GPU would not forgive.

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "alloc/cuda/gpu.h"
#include "core/os/descriptor.h"
#include "tests/cuda/rig.h"

namespace tarn::test {
namespace {

// What `work` prints as it ends its process, or nothing if it gets through.
std::string death_of(FunctionRef<void()> work) {
  const Descriptor errors(memfd_create("errors", 0));
  const pid_t child = fork();
  if (child == 0) {
    dup2(errors.get(), STDERR_FILENO);
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  std::string text(4096, '\0');
  text.resize(std::max<Index>(pread(errors.get(), text.data(), text.size(), 0), 0));
  return status == 0 ? "" : "died: " + text;
}

// `work` must get through without its fault, and be stopped for that reason with it.
void check_caught(std::string_view reason, FunctionRef<void(bool is_faulty)> work) {
  CHECK(death_of([&] { work(false); }) == "");
  const std::string death = death_of([&] { work(true); });
  INFO(death);
  CHECK(death.find(reason) != std::string::npos);
}

struct NormRig : GpuRig {
  using GpuRig::GpuRig;

  void normalize(Tensor x) const { download(ops->rms_norm(x, norm)); }
  cudaStream_t stream() const { return dynamic_cast<cuda::Gpu&>(memory.device()).stream(); }

  std::vector<float> ones = std::vector<float>(64, 1);
  Norm norm = {ops->upload_vector(ones), 0};
};

constexpr std::string_view kStrayAccess = "the device touched memory outside every live block";

}  // namespace

TEST_CASE("the harness catches a read past a buffer") {
  check_caught(kStrayAccess, [](bool is_faulty) {
    NormRig rig;
    const Floats x = rig.upload(rig.ones, 64);
    rig.normalize({x.data() + (is_faulty ? 1 : 0), 1, 64, 64});
  });
#if defined(TARN_ADDRESS_SANITIZER)
  check_caught("AddressSanitizer", [](bool is_faulty) {  // even within the padding of its alignment
    NormRig rig;
    const Floats x = rig.upload(std::span(rig.ones).first(10), 10);
    rig.normalize({x.data(), 1, is_faulty ? 11 : 10, 64});
  });
#endif
}

TEST_CASE("the stand-in catches a use after a stream-ordered free, and allows one before it") {
  check_caught(kStrayAccess, [](bool is_faulty) {
    NormRig rig;
    Floats x = rig.upload(rig.ones, 64);
    const Tensor view = x;
    if (is_faulty) x = {};
    const Floats normed = rig.ops->rms_norm(view, rig.norm);
    x = {};
    rig.download(normed);
  });
}

TEST_CASE("the stand-in catches a stale pointer in a graph") {
  check_caught(kStrayAccess, [](bool is_faulty) {
    NormRig rig("cuda-pool", {cuda::GraphMode::kPiecewise});
    Floats x = rig.upload(rig.ones, 64);
    for (int step = 0; step < 3; ++step) {
      if (is_faulty) x = rig.upload(rig.ones, 64);
      rig.ops->step(batch_of({0}),
                    [&](Index /*rows*/) { rig.ops->graph_segment(0, [&] { rig.ops->rms_norm(x, rig.norm); }); });
    }
  });
}

TEST_CASE("the stand-in keeps the memories of host and device apart") {
  check_caught("the host touched device memory", [](bool is_faulty) {
    NormRig rig;
    const Floats x = rig.upload(rig.ones, 64);
    if (rig.download(x)[0] != (is_faulty ? x.data()[0] : 1)) _exit(1);
  });
#if __has_builtin(__builtin_clear_padding)
  check_caught("a pointer to host memory", [](bool is_faulty) {
    NormRig rig;
    const Floats x = rig.upload(rig.ones, 64);
    rig.normalize(is_faulty ? view(rig.ones, 64) : x);
  });
#endif
}

TEST_CASE("the stand-in allows no synchronization and no allocation during a capture") {
  for (const bool allocates : {false, true}) {
    check_caught("during a capture", [&](bool is_faulty) {
      NormRig rig("malloc", {cuda::GraphMode::kPiecewise});
      const Floats x = rig.upload(rig.ones, 64);
      const auto misbehave = [&] { allocates ? void(rig.upload(rig.ones, 64)) : void(rig.download(x)); };
      for (int step = 0; step < (is_faulty ? 2 : 1); ++step)
        rig.ops->step(batch_of({0}), [&](Index /*rows*/) { rig.ops->graph_segment(0, misbehave); });
    });
  }
}

TEST_CASE("the harness holds launches to their limits, and blocks to their barriers") {
  const auto launch = [](void (*kernel)(int), dim3 grid, unsigned threads, size_t shared_bytes) {
    const NormRig rig;
    const cudaLaunchConfig_t config = {grid, threads, shared_bytes, rig.stream()};
    TARN_CHECK(cudaLaunchKernelEx(&config, kernel, static_cast<int>(threads)));
  };
  const auto idle = [](int /*threads*/) {};
  check_caught("a grid is past", [&](bool is_faulty) { launch(idle, {1, is_faulty ? 65536U : 9U}, 32, 0); });
  check_caught("a block is past", [&](bool is_faulty) { launch(idle, 1, is_faulty ? 1056 : 1024, 0); });
  check_caught("shared memory is past", [&](bool is_faulty) { launch(idle, 1, 32, 49152 + (is_faulty ? 1 : 0)); });
  const auto first_warp_waits = [](int /*threads*/) {
    if (threadIdx.x < 32) __syncthreads();
  };
  check_caught("in different places", [&](bool is_faulty) { launch(first_warp_waits, 1, is_faulty ? 64 : 32, 0); });
}

TEST_CASE("when the device runs out, the pool trims itself and asks again") {
  const size_t memory = std::exchange(stand_in::settings().memory, 100 * kMiB);
  {
    const std::shared_ptr<Device> gpu = cuda::open_gpu(0);
    const std::unique_ptr<Allocator> pool = gpu->make_pool(system_receipts(), {.keep = kMaxBytes});
    pool->deallocate(pool->allocate(40 * kMiB), 40 * kMiB);
    const Buffer<std::byte> larger(*pool, 1, 70 * kMiB);
    CHECK(pool->driver_figures()->reserved == 70 * kMiB);
    CHECK_THROWS_AS(Buffer<std::byte>(*pool, 1, 40 * kMiB), std::bad_alloc);
  }
  stand_in::settings().memory = memory;
}

}  // namespace tarn::test
