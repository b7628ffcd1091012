#pragma once

#include <algorithm>
#include <memory_resource>
#include <new>
#include <optional>

#include "core/basics.h"

namespace tarn {

// The CUDA driver's statistics of one of its memory pools, in bytes.
struct DriverFigures {
  Index used;
  Index peak_used;
  Index reserved;
  Index peak_reserved;
};

// A memory resource that can also give back what it holds in reserve.
//
// An allocator draws from an upstream resource and never touches the memory that it hands out, so that it can serve a
// device too. It is called from one thread at a time. Alignments above a cache line are not asked for. It throws
// std::bad_alloc, and is then as it was.
class Allocator : public std::pmr::memory_resource {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  // Returns upstream whatever no live block needs.
  virtual void trim() {}
  // The same, for when memory has run out: it also returns what it was configured to keep.
  virtual void trim_fully() { trim(); }

  virtual std::optional<DriverFigures> driver_figures() const { return {}; }

 private:
  bool do_is_equal(const memory_resource& other) const noexcept final { return this == &other; }
};

// More than any machine can address, and so small that sums and doublings of sizes cannot overflow.
inline constexpr Index kMaxBytes = Index{1} << 58;

// At least one byte, so that every block has an address of its own.
inline Index checked_size(size_t bytes) {
  if (bytes > kMaxBytes) throw std::bad_alloc();
  return std::max<Index>(static_cast<Index>(bytes), 1);
}

}  // namespace tarn
