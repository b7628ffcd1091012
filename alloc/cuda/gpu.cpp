#include "alloc/cuda/gpu.h"

#include <cstring>

#include "alloc/cuda/pool.h"
#include "core/error.h"

namespace tarn::cuda {
namespace {

// Several parts fit the staging buffer, so that the host fills one while the device fetches another.
constexpr Index kStagingBytes = 8 * kMiB;
constexpr Index kPartBytes = kMiB;

}  // namespace

Gpu::Gpu(int index, GpuInfo info) : index_(index), info_(std::move(info)) {
  TARN_CHECK(cudaSetDevice(index));
  cudaStream_t stream = nullptr;
  TARN_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream);
  staging_ = Buffer<std::byte>(pinned_, 1, kStagingBytes);
}

Index Gpu::available_bytes() {
  size_t free = 0;
  size_t total = 0;
  TARN_CHECK(cudaMemGetInfo(&free, &total));
  // The driver rounds blocks up, and takes memory of its own for kernels and graphs.
  const auto bytes = static_cast<Index>(free);
  return bytes - bytes / 32 - std::min(bytes / 4, 256 * kMiB);
}

std::unique_ptr<Allocator> Gpu::make_pool(std::pmr::memory_resource& upstream, PoolOptions options) {
  if (!info_.has_pools)
    throw Error(fmt::format("the CUDA device {} has no memory pools", name()), "choose another allocator");
  return std::make_unique<DriverPool>(*this, upstream, options);
}

void Gpu::write(std::span<const std::byte> from, void* to) {
  for (Index done = 0; done < std::ssize(from); done += kPartBytes) {
    const Index bytes = std::min(kPartBytes, std::ssize(from) - done);
    if (staged_bytes_ + bytes > kStagingBytes) synchronize();
    void* part = std::memcpy(staging_.data() + staged_bytes_, from.data() + done, bytes);
    staged_bytes_ += round_up(bytes, kCacheLine);
    TARN_CHECK(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, part, bytes, cudaMemcpyHostToDevice, stream()));
  }
}

void Gpu::read(const void* from, std::span<std::byte> to) {
  if (to.empty()) return;
  TARN_CHECK(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream()));
  synchronize();
}

void Gpu::copy(const void* from, Index bytes, void* to) {
  TARN_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()));
}

void Gpu::synchronize() {
  TARN_CHECK(cudaStreamSynchronize(stream()));
  staged_bytes_ = 0;
}

Index Gpu::checked_request(size_t bytes) const {
  if (checked_size(bytes) > info_.memory_bytes) throw std::bad_alloc();
  return checked_size(bytes);
}

void* Gpu::Heap::do_allocate(size_t bytes, size_t /*alignment*/) {
  void* block = nullptr;
  if (side_ == Side::kDevice) {
    TARN_CHECK(cudaMalloc(&block, gpu_.checked_request(bytes)));
  } else {
    TARN_CHECK(cudaMallocHost(&block, checked_size(bytes)));
  }
  return block;
}

void Gpu::Heap::do_deallocate(void* block, size_t /*bytes*/, size_t /*alignment*/) {
  // The runtime may wait for the block's users by itself, but does not promise to.
  TARN_CHECK_QUIETLY(cudaStreamSynchronize(gpu_.stream()));
  if (side_ == Side::kDevice) {
    TARN_CHECK_QUIETLY(cudaFree(block));
  } else {
    TARN_CHECK_QUIETLY(cudaFreeHost(block));
  }
}

}  // namespace tarn::cuda
