#pragma once

#include "core/tensor.h"
#include "ops/batch.h"

namespace tarn::cpu {

// A batch's tokens, ordered so that sequences whose block tables start alike are neighbours. Their queries can then
// share a pass over each split of keys that they have in common (cascade attention).
class SharedPrefixes {
 public:
  // With `is_enabled` false, or in a sliding-window layer, only the tokens of one run share anything.
  SharedPrefixes(std::pmr::memory_resource& memory, const Batch& batch, const LayerLayout& kv, bool is_enabled);

  // The most that the constructor takes from the allocator.
  static Index bytes_for(Index rows) { return rows * Index{2 * sizeof(const Batch::Run*) + sizeof(Index)}; }

  Index tokens() const { return positions_.size(); }
  const Index* positions() const { return positions_.data(); }
  const Batch::Run& run(Index token) const { return *runs_.data()[token]; }
  Index row(Index token) const { return run(token).first_row + positions()[token] - run(token).first_position; }

  // How many tokens from `first` on, and before `end`, read the same blocks in this split.
  Index count_sharing(Index first, Index end, Index split) const;

 private:
  bool shares_with_previous(Index token, Index split) const;

  bool is_enabled_;
  Buffer<const Batch::Run*> runs_;  // of each token
  Buffer<Index> positions_;
};

}  // namespace tarn::cpu
