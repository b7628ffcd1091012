#pragma once

#include <list>
#include <optional>

#include "alloc/memory/memory.h"
#include "core/tensor.h"

namespace tarn {

// Parts of one size that cache blocks may have: what sliding layers wrote in them, or the recurrent state after them. A
// block outlives its part. One that nobody holds may be kept for a later request, until its place is needed.
class PartStore {
  struct Part;
  using Parts = std::list<Part>;

 public:
  // Where a block keeps its part, if it has one. It must not move.
  using Slot = std::optional<Parts::iterator>;

  // It goes beyond `max_parts` only if they are all held.
  PartStore(Index part_bytes, Index max_parts, std::pmr::memory_resource& memory)
      : part_bytes_(part_bytes), max_parts_(max_parts), memory_(memory) {}

  // An empty slot gets a part, with anything in it.
  std::byte* hold(Slot& slot);
  void let_go(Slot& slot, bool is_worth_keeping);

  // Empties a slot that nobody holds.
  void drop(Slot& slot);

  // Its holders go with it.
  static void move(Slot& from, Slot& empty);

  // The bytes, without holding them. They are the last to be taken for another slot.
  const std::byte* peek(const Slot& slot);

  // No part may be held, and no slot is touched.
  void clear();

  Index part_bytes() const { return part_bytes_; }
  Index bytes() const { return parts() * part_bytes_; }

 private:
  struct Part {
    Buffer<std::byte> bytes;
    Slot* owner = nullptr;
    Index holders = 0;
  };

  Index parts() const { return std::ssize(held_) + std::ssize(kept_) + std::ssize(free_); }

  Index part_bytes_;
  Index max_parts_;
  std::pmr::memory_resource& memory_;
  Parts held_;
  Parts kept_;  // the stalest first
  Parts free_;
};

}  // namespace tarn
