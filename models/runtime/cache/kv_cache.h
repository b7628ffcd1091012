#pragma once

#include "models/runtime/cache/block_pool.h"
#include "models/runtime/cache/block_table.h"
#include "models/runtime/cache/prefix_tree.h"
#include "models/runtime/cache/recurrent_states.h"
#include "models/runtime/cache/sliding_windows.h"

namespace tarn {

struct KvCacheOptions {
  Index max_blocks;
  Index max_sliding_parts;
  Index max_states;  // of recurrent layers, checkpoints included
  bool prefix_cache;
  Index retained_blocks = 0;  // no cached prefix is evicted until there are this many
};

// The paged KV cache of all sequences, with automatic prefix caching. Full blocks are shared and never written again;
// a prefix that ends within a block gets a copy of it.
//
// A step calls grow(), writes to the table's blocks and next state, and then calls commit() and advance_state().
class KvCache {
 public:
  struct Match {
    Index tokens = 0;
    Index blocks_in_use = 0;  // sharing these takes none of available_blocks()
  };

  KvCache(const KvLayout& layout, const KvCacheOptions& options, Memory& memory);

  // The longest cached prefix of these tokens that a sequence can resume from.
  Match find(std::span<const Token> tokens, AdapterSet adapters) const;

  // Fills an empty table with that prefix. This and grow() need available_blocks() for the blocks that they add.
  void reuse(BlockTable& table, std::span<const Token> tokens, AdapterSet adapters);

  // Makes room in the table for this many tokens.
  void grow(BlockTable& table, Index tokens);

  // Says that the table now holds these tokens, which continue those that it held, and publishes their blocks.
  void commit(BlockTable& table, std::span<const Token> tokens);

  // After commit(): the next recurrent state, which has been written, becomes the state.
  void advance_state(BlockTable& table) { states_.advance(table); }

  // Rolls the table back to at most this many tokens, and returns how many it then holds. The caller computes the rest
  // again. No other sequence and no cached prefix is affected. If it throws, the table must be released.
  //
  // It goes back further than it is asked to in three cases:
  // - The sliding window at that point has gone. It never has for the last kBlockTokens tokens that were computed
  //   since reuse() or truncate().
  // - The recurrent state at that point has gone. There are only the checkpoints, and the state before the last step
  //   until grow() is called again.
  // - The point is within a block that has to be copied, and no block is available.
  [[nodiscard]] Index truncate(BlockTable& table, Index tokens);

  void release(BlockTable& table);

  // Before release(), for first blocks whose sliding parts have not been written.
  void discard_sliding_parts(BlockTable& table, Index blocks);

  // Says that another sequence waits to resume from this many of the table's tokens.
  static void request_checkpoint(BlockTable& table, Index tokens) {
    RecurrentStates::request_checkpoint(table, tokens);
  }

  // The most tokens that a step may add, so that it ends where a recurrent state is to be saved.
  Index max_step_tokens(const BlockTable& table) const { return states_.tokens_to_next_checkpoint(table); }

  // These three move cached prefixes to and from the host. The first lists what the prefix cache has of these tokens'
  // full blocks, sorted.
  std::vector<BlockPart> cached_parts(std::span<const Token> tokens, AdapterSet adapters) const;
  // Returns false if it has been evicted.
  bool read(std::span<const Token> tokens, AdapterSet adapters, BlockPart part, std::byte* to) const;
  // Adds the parts that it lacks, and returns how many of the list it has gone through.
  // It stops where `bytes_of` returns null, where an earlier block is missing, or when no block is available.
  Index insert(std::span<const Token> tokens, AdapterSet adapters, std::span<const BlockPart> parts,
               FunctionRef<const std::byte*(BlockPart)> bytes_of);

  // Takes the blocks for this many tokens from the allocator now.
  void reserve(Index tokens) { pool_.reserve(ceil_div(tokens, kBlockTokens)); }

  // Gives the blocks back to the allocator, if none holds anything: an arena could neither reuse nor release holes.
  void trim();

  // These two evict every prefix, and give all blocks back. No table may hold anything.
  void clear();
  void resize(const KvCacheOptions& options);

  Index available_blocks() const { return pool_.available_blocks(); }
  Index first_window_block(Index position) const { return windows_.first_block(position); }
  Device& device() const { return device_; }
  Index block_bytes() const { return pool_.block_bytes(); }
  Index sliding_bytes() const { return windows_.part_bytes(); }
  Index state_bytes() const { return states_.state_bytes(); }
  Index part_bytes(BlockPart::Kind kind) const;
  Index bytes() const { return pool_.bytes() + windows_.bytes() + states_.bytes(); }

 private:
  PrefixPath usable_part(PrefixPath path) const;
  PrefixPath full_blocks_of(std::span<const Token> tokens, AdapterSet adapters) const;
  void insert_part(BlockTable& table, std::span<const Token> tokens, BlockPart part, const std::byte* bytes);
  void append_copy(BlockTable& table, BlockMatch source);
  void deduplicate(BlockTable& table, Index index, BlockHandle duplicate);
  static bool needs_copy_at(const BlockTable& table, Index tokens);
  bool can_resume_at(const BlockTable& table, Index tokens) const;
  void release_blocks_from(BlockTable& table, Index first);
  void unpublish(BlockHandle block);

  bool prefix_cache_;
  Memory& memory_;
  Device& device_;
  BlockPool pool_;
  PrefixTree tree_;
  SlidingWindows windows_;
  RecurrentStates states_;
};

}  // namespace tarn
