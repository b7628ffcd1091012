#pragma once

#include <memory>
#include <vector>

#include "alloc/adaptors/count.h"
#include "alloc/adaptors/limit.h"
#include "alloc/adaptors/slab.h"
#include "alloc/memory/registry.h"
#include "alloc/policies/arena.h"
#include "alloc/watcher.h"
#include "core/profiler.h"

namespace tarn {

struct MemoryOptions {
  Index limit = kMaxBytes;        // on the weights and on what the chosen allocator reserves, together
  Index cache_limit = kMaxBytes;  // so that the KV cache's slack cannot starve the temporaries
  std::vector<Watcher*> watchers = {};
  Index weights_bytes = 0;  // if known; a GPU would round each tensor of its own up to whole pages
};

struct Usage {
  Tally requested;  // from the chosen allocator
  Tally reserved;   // by the chosen allocator, from the system
  Index page_faults = 0;
  std::optional<DriverFigures> driver = {};  // of one pool

  // The share of requests that were served without a call upstream.
  double hit_rate() const {
    return requested.calls == 0
               ? 0
               : std::max(0.0, 1 - static_cast<double>(reserved.calls) / static_cast<double>(requested.calls));
  }
};

// All the memory of one loaded model: its weights, and a pool each for temporaries and the KV cache. It stacks the
// adaptors that count, limit and trace around the chosen allocator. It must outlive whatever draws from it.
class Memory {
 public:
  explicit Memory(const AllocatorChoice& choice, MemoryOptions options = {});
  ~Memory();

  std::pmr::memory_resource& pool(Pool pool);
  std::pmr::memory_resource& temporaries() { return pool(Pool::kTemporaries); }
  std::pmr::memory_resource& cache() { return pool(Pool::kCache); }

  // Memory that the host can read and write: that pool, or a host arena if the pool is on a GPU.
  std::pmr::memory_resource& on_host(Pool which) { return device().is_host() ? pool(which) : host_arena_; }
  Device& device() const { return *choice_.device; }

  // Weights are allocated once, so no policy has anything to decide about them.
  std::pmr::memory_resource& weights() { return counted_weights_; }

  // Gives the system back whatever no live block needs.
  void trim();

  // Labels the next requests, for traces and profiles. The strings must outlive this, and contain no comma.
  void set_phase(std::string_view phase) { phase_ = phase; }
  void set_operation(std::string_view operation) {
    operation_ = operation;
    if (profiler_ != nullptr) profiler_->switch_to(operation);
  }

  // The profiler is told of each operation, until this is called with null.
  void set_profiler(Profiler* profiler) { profiler_ = profiler; }

  // Starts the counts afresh, so that they leave out the loading.
  void reset_counts();

  const std::string& allocator_name() const { return choice_.name; }
  Usage usage() const;
  Usage usage(Pool pool) const;  // it asks the kernel about each block of the KV cache
  // The same without the page faults and the driver's figures, and so in constant time.
  Usage counts(Pool pool) const;
  Index weights_bytes() const { return weights_tally_.live_bytes; }

 private:
  class Stack;

  void trim_pools(void (Allocator::*how)());
  void notify_watchers(MemoryEvent::Kind kind, Pool pool, const void* block, size_t bytes);

  AllocatorChoice choice_;
  MemoryOptions options_;  // its limits count down, as budgets
  Index live_budget_;      // the same limit on live bytes, for a plug-in that bypasses its upstream
  std::string_view phase_ = "load";
  std::string_view operation_ = "other";
  Profiler* profiler_ = nullptr;
  double unreported_seconds_ = 0;  // within the allocators, since the last event
  Usage total_;
  Index faults_before_;
  Index cache_faults_before_ = 0;

  Limit limited_system_;
  Count counted_system_;
  Limit cache_share_;
  std::array<std::unique_ptr<Stack>, kPools.size()> stacks_;

  Tally weights_tally_;
  Arena host_weights_;
  Slab device_weights_;
  Limit limited_weights_;
  Limit live_weights_;
  Count counted_weights_;

  Arena host_arena_{system_heap(), kMiB};
};

}  // namespace tarn
