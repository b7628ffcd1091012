#include "ops/cpu/shared_prefixes.h"

#include <algorithm>
#include <functional>

#include "ops/cpu/kernels/kernels.h"

namespace tarn::cpu {
namespace {

constexpr Index kSplitBlocks = kSplitTokens / kBlockTokens;

// By the last block of each whole split, which the prefix cache shares only along with those before it.
bool has_earlier_prefix(const Batch::Run* a, const Batch::Run* b) {
  const auto splits_of = [](const Batch::Run* run) { return (run->first_position + run->rows) / kSplitTokens; };
  for (Index split = 0; split < std::min(splits_of(a), splits_of(b)); ++split) {
    const Index last = (split + 1) * kSplitBlocks - 1;
    if (a->blocks[last] != b->blocks[last]) return std::less<>()(a->blocks[last], b->blocks[last]);
  }
  return std::pair(splits_of(a), a->first_row) < std::pair(splits_of(b), b->first_row);
}

}  // namespace

SharedPrefixes::SharedPrefixes(std::pmr::memory_resource& memory, const Batch& batch, const LayerLayout& kv,
                               bool is_enabled)
    : is_enabled_(is_enabled && !kv.is_sliding), runs_(memory, 1, batch.rows()), positions_(memory, 1, batch.rows()) {
  const Buffer<const Batch::Run*> order(memory, 1, std::ssize(batch.runs));
  std::ranges::transform(batch.runs, order.data(), [](const Batch::Run& run) { return &run; });
  if (is_enabled_) std::ranges::sort(order.span(), has_earlier_prefix);
  for (Index token = 0; const Batch::Run* next : order.span()) {
    for (Index i = 0; i < next->rows; ++i, ++token) {
      runs_.data()[token] = next;
      positions_.data()[token] = next->first_position + i;
    }
  }
}

Index SharedPrefixes::count_sharing(Index first, Index end, Index split) const {
  Index token = first + 1;
  while (token < end && shares_with_previous(token, split)) ++token;
  return token - first;
}

bool SharedPrefixes::shares_with_previous(Index token, Index split) const {
  if (&run(token) == &run(token - 1)) return true;
  const Index keys = std::min(positions()[token], positions()[token - 1]) + 1;
  if (!is_enabled_ || keys < (split + 1) * kSplitTokens) return false;
  std::byte* const* blocks = run(token).blocks + split * kSplitBlocks;
  return std::equal(blocks, blocks + kSplitBlocks, run(token - 1).blocks + split * kSplitBlocks);
}

}  // namespace tarn::cpu
