#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/basics.h"
#include "core/function_ref.h"

namespace tarn::cpu {

// A thread pool that spins in one OpenMP region for many operations.
//
// There is no barrier: an operation ends when its tasks are done. So a thread that has been preempted delays the others
// only if it holds a task, and on a busy machine speed falls only in proportion.
class ThreadPool {
 public:
  using Task = FunctionRef<void(Index index, int thread)>;

  explicit ThreadPool(int threads);

  // The calling thread runs `main_task` as thread 0, while the others wait for work.
  void run(FunctionRef<void()> main_task);

  // Call it from within `main_task`. Returns once task() has been called for each index below `count`.
  void parallel_for(Index count, Task task);

  // How many of the tasks that are left a thread takes at once. This is guided self-scheduling, since cores differ in
  // speed. Large claims at first keep each thread's reads sequential, and small ones at the end let all threads finish
  // together.
  static Index claim_size(Index left, int threads) { return std::max<Index>(left / (Index{2} * threads), 1); }

 private:
  bool work_once(int thread);
  void wait_for(FunctionRef<bool()> is_ready) const;

  int threads_;
  int spins_;
  const Task* task_ = nullptr;
  // The next unclaimed index in the low half, and the count in the high half, so that one compare-and-swap makes a
  // claim.
  alignas(kCacheLine) std::atomic<std::uint64_t> unclaimed_ = 0;
  std::atomic<bool> is_stopping_ = false;
  alignas(kCacheLine) std::atomic<Index> unfinished_ = 0;
};

}  // namespace tarn::cpu
