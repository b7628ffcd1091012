#pragma once

#include "alloc/memory/registry.h"
#include "models/runtime/cache/cache_folder.h"
#include "models/runtime/model_runner.h"
#include "models/runtime/request.h"

namespace tarn {

// A second engine, whose predictions the first one's are compared with. It scores the same prompts, in turn with it.
struct ReferenceOptions {
  // Its weights, if they are not the first engine's. The checkpoint must outlive the service.
  const Checkpoint* model = nullptr;
  std::optional<DType> kv_type = {};  // by default, the first engine's types

  // Its own weights are never converted: they are the original.
  static RunnerOptions runner_options(const RunnerOptions& first) {
    return {first.backend, {.max_resident_bytes = first.weights.max_resident_bytes, .context = first.weights.context}};
  }

  EngineOptions engine_options(EngineOptions first) const {
    if (kv_type) first.key_type = first.value_type = *kv_type;
    return first;
  }
};

// How to load a model, and for what work.
struct LoadOptions {
  RunnerOptions runner;
  EngineOptions engine;
  AllocatorChoice allocator = choose_allocator(kDefaultAllocator);
  std::optional<Index> memory_limit = {};  // by default, what is available
  std::vector<Watcher*> watchers = {};
  const Checkpoint* draft_model = nullptr;  // for EngineOptions::drafts; it must outlive the service

  // If memory is short, RunnerOptions::mtp is turned off.
  bool mtp_is_optional = false;
  // If memory is short, the context is lowered, but not below this.
  Index min_context = 1;
  // Sequences may wait for each other's KV blocks, so the cache need hold only one full context.
  bool shares_kv_cache = false;
  // For a server, with shares_kv_cache. The prefix cache may use all the memory that the limit leaves, or half of it if
  // no limit is given. The limit is then on the whole process, and any request may score its prompt.
  bool fills_memory = false;
  Index reserved_bytes = 0;  // of that limit, for what the caller has yet to allocate
  // Keeps the prefix cache on disk too.
  std::optional<DiskCacheOptions> disk_cache = {};
  // Room for the logits of every token of a prompt.
  bool scoring = false;
  std::optional<ReferenceOptions> reference = {};

  // A request whose reader falls this far behind fails, so that it cannot take ever more memory.
  Index max_unread_events = 1 << 16;

  // Null unless there is a reference with weights of its own.
  const Checkpoint* reference_model() const { return reference ? reference->model : nullptr; }
};

// The limit that is asked for, or else what the device has free. A GPU cannot swap, so there it is the lower of the
// two.
inline Index effective_memory_limit(std::optional<Index> asked, Device& device) {
  if (asked && device.is_host()) return *asked;
  return std::min(asked.value_or(kUnlimited), device.available_bytes());
}

}  // namespace tarn
