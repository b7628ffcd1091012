#pragma once

#include <list>
#include <vector>

#include "models/runtime/cache/part_store.h"
#include "ops/batch.h"

namespace tarn {

// One page of the KV cache: kBlockTokens positions of a sequence. Each group of fields belongs to one class.
struct KvBlock {
  // BlockPool's.
  Buffer<std::byte> bytes;  // the keys and values of the full-attention layers
  Index ref_count = 0;      // the block tables that hold it

  // PrefixTree's. The other three mean nothing unless it is published.
  bool is_published = false;
  const KvBlock* parent = nullptr;
  AdapterSet adapters = 0;
  std::vector<Token> tokens = {};

  // SlidingWindows': the keys and values of the sliding-window layers.
  PartStore::Slot sliding_part = {};

  // RecurrentStates': a checkpoint of the state after the block's last token.
  PartStore::Slot checkpoint = {};
  bool is_branch_point = false;  // so the checkpoint is not replaced by that of a later block
};

// One of the up to three buffers of a full block, which is given by its index in a sequence.
struct BlockPart {
  enum class Kind { kFullAttention, kSlidingWindow, kCheckpoint };

  Kind kind;
  Index block;

  bool operator==(const BlockPart&) const = default;
  bool operator<(const BlockPart& other) const { return std::pair(block, kind) < std::pair(other.block, other.kind); }
};

// A block never moves, and its handle stays valid as it is spliced from list to list.
using BlockHandle = std::list<KvBlock>::iterator;

// A block whose first tokens match those of a sequence.
struct BlockMatch {
  BlockHandle block;
  Index tokens;
};

// The blocks of a cached prefix, in order. All but the last match in full.
using PrefixPath = std::vector<BlockMatch>;

inline Index tokens_in(const PrefixPath& path) {
  return path.empty() ? 0 : (std::ssize(path) - 1) * kBlockTokens + path.back().tokens;
}

}  // namespace tarn
