#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "models/runtime/cache/kv_block.h"

namespace tarn {

// One sequence's share of the KV cache. It must be released before the cache can use its blocks again.
class BlockTable {
 public:
  Index tokens() const { return tokens_; }  // whose keys and values are there
  std::span<std::byte* const> blocks() const { return blocks_; }
  std::span<std::byte* const> sliding_parts() const { return sliding_parts_; }  // null where it holds none
  float* state() const { return recurrent_.buffers[0]; }                        // the recurrent state after tokens()
  float* next_state() const { return recurrent_.buffers[1]; }                   // where a step writes the next

  // These rows of a batch, for which it must have room.
  Batch::Run run(Index first_row, Index rows, Index first_position, AdapterSet adapters) const {
    return {first_row, rows, first_position, blocks_.data(), sliding_parts_.data(), state(), next_state(), adapters};
  }

 private:
  friend class KvCache;
  friend class RecurrentStates;
  friend class SlidingWindows;

  // Where a later request is likely to diverge from this sequence, as numbers of tokens.
  struct BranchPoints {
    Index reused = 0;   // what this one took from the prefix cache
    Index matched = 0;  // where it diverged from an earlier one itself
    Index prompt = 0;
  };

  // The state is double-buffered, so that a step which is abandoned leaves it intact.
  struct Recurrent {
    std::array<PartStore::Slot, 2> slots = {};
    std::array<float*, 2> buffers = {};
    Index tokens = 0;                        // that state() covers
    Index previous_tokens = 0;               // that next_state() covers until a step overwrites it, or else zero
    Index requested_checkpoint = 0;          // as a number of tokens; another sequence waits for it
    std::optional<Index> latest_checkpoint;  // as a block's index
  };

  Index size() const { return std::ssize(handles_); }

  void push_back(BlockHandle block) {
    handles_.push_back(block);
    blocks_.push_back(block->bytes.data());
    sliding_parts_.push_back(nullptr);
  }

  void pop_back() {
    handles_.pop_back();
    blocks_.pop_back();
    sliding_parts_.pop_back();
  }

  std::vector<BlockHandle> handles_;
  std::vector<std::byte*> blocks_;
  std::vector<std::byte*> sliding_parts_;
  Index tokens_ = 0;
  AdapterSet adapters_ = kAllAdapters;
  BranchPoints branch_points_;
  Recurrent recurrent_;
};

}  // namespace tarn
