#pragma once

#include <set>
#include <vector>

#include "alloc/cuda/gpu.h"
#include "alloc/metadata_pool.h"
#include "alloc/reserve.h"

namespace tarn::cuda {

// The driver's stream-ordered allocator (cudaMallocAsync). It has a pool of its own, since other libraries share the
// device's default pool.
class DriverPool final : public Allocator {
 public:
  DriverPool(Gpu& gpu, std::pmr::memory_resource& upstream, PoolOptions options);
  ~DriverPool() override;

  void trim() override { shrink_to(options_.keep); }
  void trim_fully() override { shrink_to(0); }
  std::optional<DriverFigures> driver_figures() const override;

 private:
  struct Charge {
    void* placeholder;
    Index bytes;
  };

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;

  void* take(Index bytes);
  void shrink_to(Index bytes);
  Index attribute(cudaMemPoolAttr which) const;

  // Updates the upstream's accounting to match what the pool has reserved.
  void update_accounting();
  void release_charges_down_to(Index bytes);

  Gpu& gpu_;
  std::pmr::memory_resource& upstream_;
  PoolOptions options_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  MetadataPool metadata_;
  std::pmr::set<void*> live_ = std::pmr::set<void*>(&metadata_);  // braces would make that an element
  std::pmr::vector<Charge> charges_{&metadata_};
  Index charged_bytes_ = 0;
};

}  // namespace tarn::cuda
