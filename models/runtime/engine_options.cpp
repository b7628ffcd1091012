#include "models/runtime/engine_options.h"

#include <utility>

#include "core/units.h"

namespace tarn {
namespace {

// Windows and states are provided for conversations of this length, or of a full context if that is shorter.
constexpr Index kTypicalConversationTokens = 4096;

// A next turn goes on from the end of the last answer, or from just before the end of the last prompt.
constexpr Index kResumePoints = 2;

// The sliding parts or checkpoints that go with this many retained blocks. If they are small there are more, up to the
// blocks' own size.
Index parts_to_retain(Index blocks, Index context, Index per_resume_point, Index block_bytes, Index part_bytes) {
  if (part_bytes == 0) return 0;
  const Index per_conversation = ceil_div(std::min(context, kTypicalConversationTokens), kBlockTokens);
  const Index needed = ceil_div(blocks, std::max<Index>(per_conversation, 1)) * kResumePoints * per_resume_point;
  const Index as_large = block_bytes == 0 ? 0 : blocks / ceil_div(part_bytes, block_bytes);
  return std::min(blocks, std::max(needed, as_large));
}

}  // namespace

double steady_seconds() {
  static const Stopwatch stopwatch;
  return stopwatch.seconds();
}

KvCacheOptions EngineOptions::cache_options(const KvLayout& layout) const {
  const Index blocks = std::max(max_blocks(), retained_blocks);
  // The blocks of the first context bring no more parts, so that they do not shorten the longest context that fits.
  const Index retained = std::min(retained_blocks, blocks - ceil_div(context, kBlockTokens));
  const Index sliding_parts =
      parts_to_retain(retained, context, parts_in_window(layout), layout.block_bytes(), layout.sliding_bytes());
  const Index checkpoints = parts_to_retain(retained, context, 1, layout.block_bytes(), layout.state_bytes);
  return {blocks, std::min(blocks, max_sliding_parts(layout) + sliding_parts), max_states(layout) + checkpoints,
          prefix_cache, retained_blocks};
}

EngineOptions EngineOptions::for_short_sequences() const {
  if (short_cache_blocks == 0) return *this;
  EngineOptions shorter = *this;
  shorter.context = ceil_div(context, 2);
  shorter.cache_blocks = std::exchange(shorter.short_cache_blocks, 0);
  shorter.retained_blocks = std::min(retained_blocks, short_cache_blocks);
  return shorter;
}

// A window may straddle blocks, and a sequence holds one block before it and the one that it is about to write.
Index parts_in_window(const KvLayout& layout) { return ceil_div(layout.window, kBlockTokens) + 3; }

// With blocks for just one context it does not depend on max_num_seqs, so neither does the longest context that fits.
Index EngineOptions::max_sliding_parts(const KvLayout& layout) const {
  const Index windows = prefix_cache ? 3 : 1;  // two more for later requests to resume from
  const Index per_sequence = windows * parts_in_window(layout);
  const Index for_others = std::min((max_num_seqs - 1) * per_sequence, max_blocks() - ceil_div(context, kBlockTokens));
  return std::min(max_blocks(), ceil_div(max_num_batched_tokens, kBlockTokens) + per_sequence + for_others);
}

Index EngineOptions::sliding_parts_to_hold(const KvLayout& layout) const {
  if (layout.sliding_layers == 0 || max_sliding_parts(layout) == max_blocks()) return kUnlimited;
  return max_sliding_parts(layout) - ceil_div(max_num_batched_tokens, kBlockTokens);
}

// Each sequence needs its own recurrent state, so a small KV cache allows one more sequence per 8 spare blocks.
Index EngineOptions::max_recurrent_seqs(const KvLayout& layout) const {
  if (layout.state_bytes == 0) return max_num_seqs;
  const Index per_sequence = ceil_div(context, kBlockTokens);
  return std::min(max_num_seqs, 1 + (max_blocks() - per_sequence) / std::min<Index>(per_sequence, 8));
}

// A sequence reads one and writes another, so that a step can be abandoned. The rest are checkpoints.
Index EngineOptions::max_states(const KvLayout& layout) const {
  return 2 * max_recurrent_seqs(layout) + (prefix_cache ? 2 * max_recurrent_seqs(layout) + 2 : 0);
}

Index EngineOptions::max_long_seqs(const KvLayout& layout) const {
  return std::min(max_recurrent_seqs(layout), sliding_parts_to_hold(layout) / parts_in_window(layout));
}

}  // namespace tarn
