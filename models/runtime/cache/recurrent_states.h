#pragma once

#include "models/runtime/cache/block_table.h"

namespace tarn {

// The states of recurrent layers. In a model without such layers, this does nothing and every prefix is usable.
//
// A state cannot be rolled back, so a cached prefix is usable only if the state after it was saved. The prefix cache
// saves such checkpoints at KV block boundaries: before each branch point, where another sequence waits for one, and at
// the last boundary on which a step ended.
class RecurrentStates {
 public:
  RecurrentStates(Index state_bytes, Index max_states, bool saves_checkpoints, Memory& memory)
      : saves_checkpoints_(saves_checkpoints && state_bytes > 0),
        device_(memory.device()),
        parts_(state_bytes, max_states, memory.cache()) {}

  // Cuts the path back to the last block that has a checkpoint.
  void trim_to_usable(PrefixPath& path) const;
  // Whether the state after this many of the table's tokens is there.
  bool can_resume_at(const BlockTable& table, Index tokens) const;

  // Readies the table's two buffers for a step.
  void acquire(BlockTable& table);
  void release(BlockTable& table);

  // Starts a table that has just been filled from the prefix cache from the checkpoint of its last block.
  void resume(BlockTable& table);
  // Goes back to a state for which can_resume_at() holds.
  void roll_back(BlockTable& table, Index tokens);
  // The next state becomes the state, and perhaps a checkpoint.
  void advance(BlockTable& table);

  static void request_checkpoint(BlockTable& table, Index tokens);
  // The most tokens that a step may add without passing a checkpoint that is wanted.
  Index tokens_to_next_checkpoint(const BlockTable& table) const;
  // Gives a block that has no checkpoint one with these bytes of the host.
  void insert_checkpoint(KvBlock& block, const std::byte* bytes);
  void drop_checkpoint(KvBlock& block);

  void clear() { parts_.clear(); }
  void set_max_states(Index states) { parts_.set_max_parts(states); }
  Index state_bytes() const { return parts_.part_bytes(); }
  Index bytes() const { return parts_.bytes(); }

 private:
  bool is_enabled() const { return state_bytes() > 0; }
  static std::array<Index, 5> wanted_checkpoints(const BlockTable& table);
  void save_checkpoint(BlockTable& table);
  void load_checkpoint(BlockTable& table, Index tokens);

  bool saves_checkpoints_;
  Device& device_;
  PartStore parts_;
};

}  // namespace tarn
