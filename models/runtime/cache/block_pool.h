#pragma once

#include "core/function_ref.h"
#include "models/runtime/cache/kv_block.h"

namespace tarn {

// Owns the KV blocks and counts their references. A published block stays cached when its last reference has gone, and
// the least recently used is evicted first. The pool asks the allocator for a block only when it can reuse none, so
// memory follows the tokens held.
class BlockPool {
 public:
  // It evicts nothing until it has `retained_blocks`.
  BlockPool(Index block_bytes, Index max_blocks, Index retained_blocks, std::pmr::memory_resource& memory)
      : block_bytes_(block_bytes), max_blocks_(max_blocks), retained_blocks_(retained_blocks), memory_(memory) {}

  // A block with one reference, and anything in it. `evict` must unpublish the cached block that it is given.
  BlockHandle allocate(FunctionRef<void(BlockHandle)> evict);

  // Adds a reference to a published block.
  void acquire(BlockHandle block);
  // A sequence's blocks must be released last to first, so that none is evicted before its children.
  void release(BlockHandle block);

  // Marks it as the most recently used.
  void touch(BlockHandle block);

  // Takes blocks from the allocator until there are this many.
  void reserve(Index blocks);

  // Whether no block is in use or cached. Only then may clear() give them back to the allocator.
  bool is_unused() const { return in_use_.empty() && cached_.empty(); }
  void clear() { free_.clear(); }

  // Evicts every block, none of which may be in use.
  void evict_all(FunctionRef<void(BlockHandle)> evict);
  // For a pool that has been cleared.
  void set_limits(Index max_blocks, Index retained_blocks);

  Index available_blocks() const { return max_blocks_ - std::ssize(in_use_); }
  Index block_bytes() const { return block_bytes_; }
  Index bytes() const { return size() * block_bytes_; }

 private:
  Index size() const { return std::ssize(in_use_) + std::ssize(cached_) + std::ssize(free_); }
  void grow_or_evict(FunctionRef<void(BlockHandle)> evict);

  Index block_bytes_;
  Index max_blocks_;
  Index retained_blocks_;
  std::pmr::memory_resource& memory_;
  std::list<KvBlock> in_use_;
  std::list<KvBlock> cached_;  // in the order of eviction
  std::list<KvBlock> free_;
};

}  // namespace tarn
