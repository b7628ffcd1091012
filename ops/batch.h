#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/basics.h"
#include "ops/kv_layout.h"

namespace tarn {

// A bit for each of a model's LoRA adapters.
using AdapterSet = std::uint64_t;
inline constexpr Index kMaxAdapters = 64;
inline constexpr AdapterSet kAllAdapters = ~AdapterSet{0};

// The tokens of one forward pass, from any number of sequences. Prefill and decode may be mixed (continuous batching).
struct Batch {
  // Consecutive rows that continue one sequence.
  struct Run {
    Index first_row;
    Index rows;
    Index first_position;
    std::byte* const* blocks;                    // the sequence's block table, up to and including these rows
    std::byte* const* sliding_blocks = nullptr;  // for sliding-window layers; blocks before the window may be null
    // The recurrent state before these rows, which is not read at position zero, and where to write the one after them.
    const float* state = nullptr;
    float* next_state = nullptr;
    AdapterSet adapters = kAllAdapters;

    std::byte* const* blocks_of(const LayerLayout& layer) const { return layer.is_sliding ? sliding_blocks : blocks; }
  };

  KvLayout kv;
  std::vector<Token> tokens;       // one per row
  std::vector<Index> positions;    // one per row
  std::vector<Run> runs;           // in the order of their rows
  std::vector<Index> output_rows;  // those whose logits are wanted, ascending

  Index rows() const { return std::ssize(tokens); }

  const Run& run_of(Index row) const {
    return *std::ranges::partition_point(runs, [&](const Run& run) { return run.first_row + run.rows <= row; });
  }

  void clear_rows() {
    tokens.clear();
    positions.clear();
    runs.clear();
    output_rows.clear();
  }

  // Makes `other` a batch of just the output rows, with a run for each.
  void copy_outputs_to(Batch& other) const {
    other.kv = kv;
    other.clear_rows();
    for (const Index row : output_rows) {
      Run& run = other.runs.emplace_back(run_of(row));
      run.first_row = other.output_rows.emplace_back(other.rows());
      run.first_position = other.positions.emplace_back(positions[row]);
      run.rows = 1;
      other.tokens.push_back(tokens[row]);
    }
  }
};

// For a back end that computes nothing: only its sizes mean anything. Its first `outputs` rows are output rows.
inline Batch dry_run_batch(const KvLayout& layout, Index rows, Index outputs) {
  Batch batch = {layout, std::vector<Token>(rows), std::vector<Index>(rows), {{0, rows, 0, nullptr}}, {}};
  for (Index row = 0; row < outputs; ++row) batch.output_rows.push_back(row);
  return batch;
}

}  // namespace tarn
