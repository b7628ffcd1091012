#pragma once

#include <memory_resource>

#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/thread_pool.h"

namespace tarn::cpu {

class ScalingModel;

// What every CPU operation works with.
struct Context {
  const Kernels& kernels;
  int threads;
  // Not thread-safe: an operation takes its threads' scratch as one buffer before it goes parallel.
  std::pmr::memory_resource& memory;
  mutable ThreadPool* thread_pool = nullptr;
  ScalingModel* scaling_model = nullptr;  // takes the place of the thread pool

  // Keeps one thread pool running for all the operations in `work`.
  void with_thread_pool(FunctionRef<void()> work) const;

  // Calls task(index, thread) for each index below `count`. Tasks must not throw.
  void parallel_for(Index count, ThreadPool::Task task) const;

  // A task for each `width` columns of each row.
  void for_each_segment(Index rows, Index cols, Index width,
                        FunctionRef<void(Index row, Index first, Index count)> work) const;
};

}  // namespace tarn::cpu
