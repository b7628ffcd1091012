#include "ops/cpu/thread_pool.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <exception>
#include <mutex>

#include "core/error.h"

namespace tarn::cpu {
namespace {

// Some tens of microseconds, which is longer than most waits and shorter than a time slice on a shared core.
constexpr int kSpins = 2000;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// A trial run. Each thread waits for the mutex, which the last call unlocks, so that they are all alive at once.
bool can_start_threads(int count, std::unique_lock<std::mutex>& gate) {
  const auto wait = [](void* mutex) -> void* {
    const std::lock_guard passing(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  pthread_t thread{};
  if (count <= 0 || pthread_create(&thread, nullptr, wait, gate.mutex()) != 0) {
    gate.unlock();
    return count <= 0;
  }
  const bool can_start_others = can_start_threads(count - 1, gate);
  pthread_join(thread, nullptr);
  return can_start_others;
}

}  // namespace

// With more threads than cores, spinning would keep the awaited thread off this very core.
ThreadPool::ThreadPool(int threads) : threads_(threads) {
  static const int cores = omp_get_num_procs();
  spins_ = threads > cores ? 0 : kSpins;
  // OpenMP keeps the threads of its last region, and ends the program if it cannot start more.
  static thread_local int started = 1;
  std::mutex mutex;
  if (std::unique_lock gate(mutex); !can_start_threads(threads - started, gate))
    throw Error(fmt::format("cannot start {} threads", threads),
                "raise the limit on memory or on processes, or use fewer threads", ErrorCode::kThreads);
  started = threads;
}

void ThreadPool::run(FunctionRef<void()> main_task) {
  std::exception_ptr failure;
  is_stopping_ = false;
#pragma omp parallel num_threads(threads_)
  if (const int thread = omp_get_thread_num(); thread > 0) {
    while (!is_stopping_) wait_for([&] { return work_once(thread) || is_stopping_; });
  } else {
    try {
      main_task();
    } catch (...) {
      failure = std::current_exception();  // an exception must not leave an OpenMP region
    }
    is_stopping_ = true;
  }
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::parallel_for(Index count, Task task) {
  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_.store(static_cast<std::uint64_t>(count) << 32, std::memory_order_release);
  while (work_once(0)) {
  }
  wait_for([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
}

bool ThreadPool::work_once(int thread) {
  for (std::uint64_t seen = unclaimed_.load(std::memory_order_relaxed);;) {
    const auto first = static_cast<Index>(seen & 0xFFFFFFFF);
    const Index left = static_cast<Index>(seen >> 32) - first;
    if (left == 0) return false;
    const Index claimed = claim_size(left, threads_);
    if (!unclaimed_.compare_exchange_weak(seen, seen + claimed, std::memory_order_acquire)) continue;
    // task_ may be read only after the claim, since until then it could belong to an earlier operation.
    for (Index index = first; index < first + claimed; ++index) (*task_)(index, thread);
    unfinished_.fetch_sub(claimed, std::memory_order_release);
    return true;
  }
}

void ThreadPool::wait_for(FunctionRef<bool()> is_ready) const {
  for (Index round = 0; !is_ready(); ++round) {
    if (round < spins_) {
      relax();
    } else {
      sched_yield();
    }
  }
}

}  // namespace tarn::cpu
