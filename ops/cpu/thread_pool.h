#pragma once

#include <atomic>
#include <cstdint>

#include "core/basics.h"
#include "core/function_ref.h"

namespace tarn::cpu {

// Threads that stay together for many operations, in one OpenMP region.
//
// An operation is over when its tasks are, and not when every thread has come to a barrier. So a thread that has lost
// its core holds up nobody unless it has a task in hand, and on a busy machine speed falls only in proportion.
class ThreadPool {
 public:
  using Task = FunctionRef<void(Index index, int thread)>;

  explicit ThreadPool(int threads);

  // The calling thread runs `lead`, as thread 0, while the others stand by.
  void gather(FunctionRef<void()> lead);

  // From within `lead`. Returns once task() has been called for each index below `count`.
  void parallel_for(Index count, Task task);

 private:
  bool work_once(int thread);
  void wait_for(FunctionRef<bool()> is_ready) const;

  int threads_;
  int spins_;
  const Task* task_ = nullptr;
  // The first index that nobody has taken, and above it the count. In one word, a claim is whole or not at all.
  alignas(kCacheLine) std::atomic<std::uint64_t> unclaimed_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  alignas(kCacheLine) std::atomic<Index> unfinished_ = 0;
};

}  // namespace tarn::cpu
