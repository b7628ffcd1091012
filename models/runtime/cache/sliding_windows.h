#pragma once

#include "models/runtime/cache/block_table.h"

namespace tarn {

// The keys and values of sliding-window layers. They are a separate part of each block, which a sequence releases once
// its window has moved past. In a model without such layers, this does nothing and every prefix is usable.
//
// A cached prefix is usable only if the window at its end is still there. So the prefix cache tries to keep a
// sequence's last window, and those at its branch points.
class SlidingWindows {
 public:
  SlidingWindows(const KvLayout& layout, Index max_parts, Memory& memory)
      : window_(layout.window), device_(memory.device()), parts_(layout.sliding_bytes(), max_parts, memory.cache()) {}

  // The first block that a sliding-window layer reads at this position.
  Index first_block(Index position) const { return std::max<Index>(position - window_ + 1, 0) / kBlockTokens; }

  // Cuts the path back to the last block whose whole window is there.
  void trim_to_usable(PrefixPath& path) const;
  // Whether the window at the end of this many of the table's tokens is there.
  bool can_resume_at(const BlockTable& table, Index tokens) const;

  // Holds the parts of the table's blocks from `first` on. A block that has none gets one with anything in it.
  void acquire_from(BlockTable& table, Index first);
  void release(BlockTable& table, Index index, bool keep_cached);
  // Releases the parts that the window has left behind.
  void slide(BlockTable& table);

  // Before a table swaps its block for one of equal contents: gives that one the block's part, if it has none.
  void hand_over(BlockTable& table, Index index, KvBlock& duplicate);
  void acquire(BlockTable& table, Index index);

  // The bytes of a block's part, or null. They stay valid until a part is written.
  const std::byte* peek(const KvBlock& block);
  // Fills the part of the table's last block from those.
  void copy_to_last(const std::byte* source, BlockTable& table);

  // Gives a block that has no part a cached one, with these bytes of the host.
  void insert(KvBlock& block, const std::byte* bytes) { parts_.insert(block.sliding_part, bytes, device_); }
  // For a block that no table holds.
  void drop(KvBlock& block) { parts_.drop(block.sliding_part); }

  void clear() { parts_.clear(); }
  void set_max_parts(Index parts) { parts_.set_max_parts(parts); }
  Index part_bytes() const { return parts_.part_bytes(); }
  Index bytes() const { return parts_.bytes(); }

 private:
  bool is_enabled() const { return part_bytes() > 0; }
  bool is_near_branch_point(const BlockTable& table, Index index) const;

  Index window_;
  Device& device_;
  PartStore parts_;
};

}  // namespace tarn
