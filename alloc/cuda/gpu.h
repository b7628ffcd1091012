#pragma once

#include "alloc/cuda/check.h"
#include "alloc/cuda/gpus.h"
#include "core/tensor.h"

namespace tarn::cuda {

// One GPU, with the one stream that all its work goes through. So a block may be handed out again as soon as it is
// released: whatever still uses it comes first in the stream.
class Gpu final : public Device {
 public:
  Gpu(int index, GpuInfo info);
  ~Gpu() override { TARN_CHECK_QUIETLY(cudaStreamSynchronize(stream())); }

  bool is_host() const override { return false; }
  std::string name() const override { return info_.name; }
  Index available_bytes() override;

  Allocator& heap() override { return heap_; }
  std::unique_ptr<Allocator> make_pool(std::pmr::memory_resource& upstream, PoolOptions options) override;

  void write(std::span<const std::byte> from, void* to) override;
  void read(const void* from, std::span<std::byte> to) override;
  void copy(const void* from, Index bytes, void* to) override;

  // Pinned host memory, which transfers read and write at full speed.
  Allocator& pinned() { return pinned_; }

  int index() const { return index_; }
  cudaStream_t stream() const { return stream_.get(); }
  void synchronize();

  // Refuses a request larger than the whole device, for which the runtime's behaviour is unspecified.
  Index checked_request(size_t bytes) const;

 private:
  class Heap final : public Allocator {
   public:
    enum class Side { kDevice, kHost };

    Heap(const Gpu& gpu, Side side) : gpu_(gpu), side_(side) {}

   private:
    void* do_allocate(size_t bytes, size_t alignment) override;
    void do_deallocate(void* block, size_t bytes, size_t alignment) override;

    const Gpu& gpu_;
    Side side_;
  };

  int index_;
  GpuInfo info_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Heap heap_{*this, Heap::Side::kDevice};
  Heap pinned_{*this, Heap::Side::kHost};
  Buffer<std::byte> staging_;
  Index staged_bytes_ = 0;  // that the stream may not have read yet
};

}  // namespace tarn::cuda
