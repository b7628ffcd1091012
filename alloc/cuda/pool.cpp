#include "alloc/cuda/pool.h"

namespace tarn::cuda {

DriverPool::DriverPool(Gpu& gpu, std::pmr::memory_resource& upstream, PoolOptions options)
    : gpu_(gpu), upstream_(upstream), options_(options) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = gpu.index();
  cudaMemPool_t pool = nullptr;
  TARN_CHECK(cudaMemPoolCreate(&pool, &properties));
  pool_.reset(pool);
  std::uint64_t threshold = options.threshold;
  TARN_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
}

DriverPool::~DriverPool() {
  for (void* block : live_) TARN_CHECK_QUIETLY(cudaFreeAsync(block, gpu_.stream()));
  TARN_CHECK_QUIETLY(cudaStreamSynchronize(gpu_.stream()));
  TARN_CHECK_QUIETLY(cudaMemPoolTrimTo(pool_.get(), 0));
  release_charges_down_to(0);
}

std::optional<DriverFigures> DriverPool::driver_figures() const {
  return {{attribute(cudaMemPoolAttrUsedMemCurrent), attribute(cudaMemPoolAttrUsedMemHigh),
           attribute(cudaMemPoolAttrReservedMemCurrent), attribute(cudaMemPoolAttrReservedMemHigh)}};
}

void* DriverPool::do_allocate(size_t bytes, size_t alignment) {
  const Index size = gpu_.checked_request(bytes);
  if (charged_bytes_ > options_.threshold)
    update_accounting();  // it may have shrunk since, and growing again counts as a call
  void* block = nullptr;
  try {
    block = take(size);
  } catch (const std::bad_alloc&) {
    shrink_to(0);
    block = take(size);
  }
  live_.insert(block);
  try {
    update_accounting();
  } catch (const std::bad_alloc&) {
    do_deallocate(block, bytes, alignment);
    shrink_to(0);
    throw;
  }
  return block;
}

void DriverPool::do_deallocate(void* block, size_t /*bytes*/, size_t /*alignment*/) {
  live_.erase(block);
  TARN_CHECK_QUIETLY(cudaFreeAsync(block, gpu_.stream()));
}

void* DriverPool::take(Index bytes) {
  void* block = nullptr;
  TARN_CHECK(cudaMallocFromPoolAsync(&block, bytes, pool_.get(), gpu_.stream()));
  return block;
}

void DriverPool::shrink_to(Index bytes) {
  gpu_.synchronize();  // only what the stream has finished with can go
  TARN_CHECK(cudaMemPoolTrimTo(pool_.get(), bytes));
  if (attribute(cudaMemPoolAttrReservedMemCurrent) < charged_bytes_) update_accounting();
}

Index DriverPool::attribute(cudaMemPoolAttr which) const {
  std::uint64_t value = 0;
  TARN_CHECK(cudaMemPoolGetAttribute(pool_.get(), which, &value));
  return static_cast<Index>(value);
}

void DriverPool::update_accounting() {
  const Index reserved = attribute(cudaMemPoolAttrReservedMemCurrent);
  release_charges_down_to(reserved);
  if (const Index uncharged = reserved - charged_bytes_; uncharged > 0) {
    charges_.push_back({upstream_.allocate(uncharged), uncharged});
    charged_bytes_ = reserved;
  }
}

void DriverPool::release_charges_down_to(Index bytes) {
  for (; charged_bytes_ > bytes; charges_.pop_back()) {
    upstream_.deallocate(charges_.back().placeholder, charges_.back().bytes);
    charged_bytes_ -= charges_.back().bytes;
  }
}

}  // namespace tarn::cuda
