#pragma once

#include <array>
#include <list>
#include <optional>
#include <set>
#include <vector>

#include "models/runtime/cache/part_store.h"
#include "models/runtime/request.h"

namespace tarn {

// The blocks of all sequences. It takes one from the allocator only when none can be reused, so memory follows the
// tokens held.
//
// It is the prefix cache too. A block is known by its tokens and by the block before it, and stays known when its last
// user has gone, until its place is needed. Full blocks are shared; the start of a block is copied.
//
// Where layers slide, a prefix is of use only if the window at its end is still there. Besides a sequence's last
// window, the cache tries to keep those where the next request is likely to part from it: at the end of its prompt,
// where it parted from an earlier one itself, and where it started from.
//
// Where layers recur, a prefix is of use only if the state after it is there. Copies of a sequence's state are kept at
// the ends of blocks: before each of those places, where another sequence waits for it, and wherever a step last ended
// on one.
class KvCache {
  struct Block;
  using Blocks = std::list<Block>;
  using Handle = Blocks::iterator;

 public:
  // One sequence's blocks, in order. It must be released before the cache can use them again.
  class BlockTable {
   public:
    std::span<std::byte* const> blocks() const { return bytes_; }
    std::span<std::byte* const> sliding_parts() const { return sliding_; }  // null where it holds none
    Index tokens() const { return tokens_; }                                // whose keys and values are there
    float* state() const { return states_[0]; }                             // after those
    float* next_state() const { return states_[1]; }

   private:
    friend KvCache;
    std::vector<Handle> handles_;
    std::vector<std::byte*> bytes_;
    std::vector<std::byte*> sliding_;
    Index tokens_ = 0;
    AdapterSet adapters_ = kAllAdapters;
    std::array<Index, 3> branch_points_ = {};
    std::array<PartStore::Slot, 2> state_slots_ = {};
    std::array<float*, 2> states_ = {};
    Index awaited_ = 0;
    std::optional<Index> passed_block_;  // whose state is kept only until the next one's is
  };

  struct Match {
    Index tokens = 0;
    Index blocks_in_use = 0;  // sharing these takes no room
  };

  KvCache(const KvLayout& layout, const EngineOptions& options, Memory& memory);

  // The longest known start of these tokens.
  Match find(std::span<const Token> tokens, AdapterSet adapters) const;

  // Fills an empty table with that. This and grow() need room() for the blocks that they add.
  void reuse(BlockTable& table, std::span<const Token> tokens, AdapterSet adapters);

  void grow(BlockTable& table, Index tokens);

  // Takes the blocks for this many tokens from the allocator now.
  void reserve(Index tokens);

  // Says that the table now holds these tokens, which continue those that it held.
  void commit(BlockTable& table, std::span<const Token> tokens);

  // After commit(): the next state, which has been written, becomes the state.
  void advance_state(BlockTable& table);

  // Says that another sequence waits to start from this many of its tokens.
  static void await(BlockTable& table, Index tokens);

  // The most tokens that a step may add, so as to end where a state is to be kept.
  Index longest_run(const BlockTable& table) const;

  void release(BlockTable& table);

  // Before release(), for first blocks whose sliding parts have not been written.
  void discard_sliding(BlockTable& table, Index blocks);

  // Gives the blocks back to the allocator, if none holds anything: an arena could neither reuse nor release holes.
  void trim();

  Index room() const { return max_blocks_ - std::ssize(in_use_); }  // in blocks
  Device& device() const { return memory_.device(); }
  Index block_bytes() const { return block_bytes_; }
  Index sliding_bytes() const { return windows_.part_bytes(); }
  Index state_bytes() const { return states_.part_bytes(); }
  Index bytes() const { return blocks() * block_bytes_ + windows_.bytes() + states_.bytes(); }

  // The first block that a sliding layer reads at this position.
  Index oldest_block(Index position) const { return std::max<Index>(position - window_ + 1, 0) / kBlockTokens; }

 private:
  struct Content {
    const Block* before;
    AdapterSet adapters;
    std::span<const Token> tokens;
  };
  struct ByContent {
    using is_transparent = void;
    static Content content(Content given) { return given; }
    static Content content(Handle block) { return {block->before, block->adapters, block->tokens}; }
    static bool less(Content a, Content b);
    bool operator()(const auto& a, const auto& b) const { return less(content(a), content(b)); }
  };
  using Known = std::multiset<Handle, ByContent>;  // only unfinished blocks can be alike

  struct Block {
    Buffer<std::byte> bytes;
    Index users = 0;
    const Block* before = nullptr;
    AdapterSet adapters = 0;
    std::vector<Token> tokens = {};
    std::optional<Known::iterator> entry = {};
    PartStore::Slot sliding = {};
    PartStore::Slot state = {};
    bool is_state_wanted = false;
  };

  struct Step {
    Handle block;
    Index tokens;  // that match
  };

  Index blocks() const { return std::ssize(in_use_) + std::ssize(idle_) + std::ssize(free_); }
  std::vector<Step> path_of(std::span<const Token> tokens, AdapterSet adapters) const;
  std::vector<Step> usable_part(std::vector<Step> path) const;
  void continue_from(BlockTable& table, Step step);
  void swap_for_twin(BlockTable& table, Index index, Handle twin);
  void slide(BlockTable& table);
  void hold_sliding(BlockTable& table, Index index);
  void let_go_sliding(BlockTable& table, Index index, bool is_worth_keeping);
  void hold_states(BlockTable& table);
  static std::array<Index, 5> wanted_states(const BlockTable& table);
  Handle take();
  void hold(Handle block);
  void let_go(Handle block);
  void forget(Handle block);

  Index block_bytes_;
  Index window_;
  Index max_blocks_;
  bool keeps_prefixes_;
  Memory& memory_;
  Blocks in_use_;
  Blocks idle_;  // known but unused, the stalest first; a block comes after all those that continue it
  Blocks free_;
  Known known_;
  PartStore windows_;
  PartStore states_;
};

}  // namespace tarn
