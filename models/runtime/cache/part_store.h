#pragma once

#include <list>
#include <optional>

#include "alloc/memory/memory.h"
#include "core/tensor.h"

namespace tarn {

// A pool of reference-counted buffers of one size, which are optional parts of KV blocks: the keys and values of
// sliding-window layers, or a recurrent state. A part without references may stay cached for a later request, and the
// least recently used is evicted first. Its block outlives it.
class PartStore {
  struct Part;
  using Parts = std::list<Part>;

 public:
  // Where a block keeps its part, if it has one. It must not move.
  using Slot = std::optional<Parts::iterator>;

  // It goes beyond `max_parts` only if they are all in use.
  PartStore(Index part_bytes, Index max_parts, std::pmr::memory_resource& memory)
      : part_bytes_(part_bytes), max_parts_(max_parts), memory_(memory) {}

  // An empty slot gets a part, with anything in it.
  std::byte* acquire(Slot& slot);
  void release(Slot& slot, bool keep_cached);

  // Empties a slot whose part has no references.
  void drop(Slot& slot);

  // Its references go with it.
  static void move(Slot& from, Slot& empty);

  // The bytes, without a reference. It marks the part as the most recently used.
  const std::byte* peek(const Slot& slot);

  // The same, without marking it. Null for an empty slot.
  static const std::byte* bytes_in(const Slot& slot) { return slot ? (*slot)->bytes.data() : nullptr; }

  // Gives an empty slot a cached part with these bytes of the host.
  void insert(Slot& slot, const std::byte* bytes, Device& device);

  // No part may be in use, and no slot is touched.
  void clear();
  void set_max_parts(Index parts) { max_parts_ = parts; }

  Index part_bytes() const { return part_bytes_; }
  Index bytes() const { return parts() * part_bytes_; }

 private:
  struct Part {
    Buffer<std::byte> bytes;
    Slot* owner = nullptr;
    Index ref_count = 0;
  };

  Index parts() const { return std::ssize(in_use_) + std::ssize(cached_) + std::ssize(free_); }
  void grow();

  Index part_bytes_;
  Index max_parts_;
  std::pmr::memory_resource& memory_;
  Parts in_use_;
  Parts cached_;  // in the order of eviction
  Parts free_;
};

}  // namespace tarn
