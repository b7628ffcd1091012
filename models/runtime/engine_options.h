#pragma once

#include <algorithm>
#include <functional>

#include "models/checkpoint/config.h"
#include "models/runtime/cache/kv_cache.h"
#include "models/runtime/speculative/proposer.h"

namespace tarn {

// Times the steps, in seconds since any moment.
using StepClock = std::function<double()>;
double steady_seconds();

// An engine's limits, and the sizes of its KV cache that follow from them.
struct EngineOptions {
  Index context = 0;                   // the most tokens in one sequence
  Index max_num_batched_tokens = 512;  // the most in one forward pass; a longer prompt is prefilled in chunks
  Index max_num_seqs = 1;              // the most sequences running at once
  DType key_type = DType::kQ8_0;
  DType value_type = DType::kQ8_0;
  bool prefix_cache = false;
  bool drafts = false;              // speculative decoding
  Index cache_blocks = kUnlimited;  // with too few for max_num_seqs full contexts, sequences wait for each other
  // The lengths of drafts, and of chunks under a time budget, follow the costs that this measures. Without one they
  // follow typical costs, and so are the same in every run.
  StepClock step_clock = steady_seconds;
  double relative_cost = 1;  // of a step against those typical costs, until the clock has measured one
  // For interactive serving: prefill is cut to a time budget, and short prompts overtake long ones.
  bool favors_latency = false;
  // The prefix cache evicts nothing until there are this many blocks, which may be more than sequences can hold. Its
  // sliding windows and recurrent states grow in proportion.
  Index retained_blocks = 0;
  // If a full context leaves too little memory for the states or windows of other sequences, the cache has only this
  // many blocks for as long as no sequence needs more. Zero if it always has them all.
  Index short_cache_blocks = 0;

  KvLayout kv_layout(const ModelConfig& config) const { return config.kv_layout(key_type, value_type); }

  KvCacheOptions cache_options(const KvLayout& layout) const;

  // The limits of the cache while it has short_cache_blocks.
  EngineOptions for_short_sequences() const;

  // The most rows that a step can have.
  Index longest_step() const {
    return std::min(max_num_batched_tokens, std::min(context, max_num_batched_tokens) * max_num_seqs);
  }

  // The most rows of a step whose logits are sampled from.
  Index max_sampled_rows() const { return std::max(max_num_seqs, drafts ? kMaxSpeculativeRows : 0); }

  // That sequences may hold. Always enough for one full context.
  Index max_blocks() const {
    const Index per_sequence = ceil_div(context, kBlockTokens);
    return std::clamp(std::max(cache_blocks, retained_blocks), per_sequence, per_sequence * max_num_seqs);
  }

  // For sliding-window layers: the parts of blocks in all, and those that sequences may hold between steps.
  Index max_sliding_parts(const KvLayout& layout) const;
  Index sliding_parts_to_hold(const KvLayout& layout) const;

  // For recurrent layers: the sequences that can run at once, and the states in all, checkpoints included.
  Index max_recurrent_seqs(const KvLayout& layout) const;
  Index max_states(const KvLayout& layout) const;

  // The sequences that have room for a recurrent state and a whole sliding window each.
  Index max_long_seqs(const KvLayout& layout) const;
};

// The most sliding-window parts that one sequence holds between steps.
Index parts_in_window(const KvLayout& layout);

}  // namespace tarn
