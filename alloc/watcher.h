#pragma once

#include <array>
#include <string_view>

#include "core/basics.h"

namespace tarn {

// Each has its own instance of the chosen allocator, so that long-lived cache blocks never pin a step's temporaries.
enum class Pool { kTemporaries, kCache };

inline constexpr std::array kPools = {Pool::kTemporaries, Pool::kCache};

constexpr std::string_view name_of(Pool pool) { return pool == Pool::kCache ? "cache" : "temporaries"; }

struct MemoryEvent {
  enum class Kind { kAllocate, kRelease, kTrim };

  Kind kind;
  Pool pool;
  const void* block;
  Index bytes;
  std::string_view phase;
  std::string_view operation;
  Index live_bytes;  // of both pools, after the event
  double seconds;    // within the allocator, and whatever it called
};

// An observer of each successful call of the chosen allocator.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void on(const MemoryEvent& event) noexcept = 0;
};

}  // namespace tarn
