#include "models/runtime/cache/block_pool.h"

namespace tarn {
namespace {

// Beyond its retained blocks, the pool grows for the sake of cached prefixes only while they hold fewer tokens than
// this.
constexpr Index kMaxCachedTokens = 8192;

}  // namespace

BlockHandle BlockPool::allocate(FunctionRef<void(BlockHandle)> evict) {
  if (free_.empty()) grow_or_evict(evict);
  in_use_.splice(in_use_.end(), free_, std::prev(free_.end()));
  in_use_.back().ref_count = 1;
  return std::prev(in_use_.end());
}

void BlockPool::grow_or_evict(FunctionRef<void(BlockHandle)> evict) {
  const bool keeps_cached = size() < retained_blocks_ || std::ssize(cached_) * kBlockTokens < kMaxCachedTokens;
  try {
    if (cached_.empty() || (keeps_cached && size() < max_blocks_)) return reserve(size() + 1);
  } catch (const std::bad_alloc&) {
    if (cached_.empty()) throw;
    retained_blocks_ = std::min(retained_blocks_, size());  // a refusal is slow, since all allocators are trimmed first
  }
  evict(cached_.begin());
  free_.splice(free_.end(), cached_, cached_.begin());
}

void BlockPool::evict_all(FunctionRef<void(BlockHandle)> evict) {
  for (; !cached_.empty(); free_.splice(free_.end(), cached_, cached_.begin())) evict(cached_.begin());
}

void BlockPool::set_limits(Index max_blocks, Index retained_blocks) {
  max_blocks_ = max_blocks;
  retained_blocks_ = retained_blocks;
}

void BlockPool::acquire(BlockHandle block) {
  if (block->ref_count++ == 0) in_use_.splice(in_use_.end(), cached_, block);
}

void BlockPool::release(BlockHandle block) {
  std::list<KvBlock>& home = block->is_published ? cached_ : free_;
  if (--block->ref_count == 0) home.splice(home.end(), in_use_, block);
}

void BlockPool::touch(BlockHandle block) {
  if (block->ref_count == 0) cached_.splice(cached_.end(), cached_, block);
}

void BlockPool::reserve(Index blocks) {
  while (size() < blocks) free_.push_back({Buffer<std::byte>(memory_, 1, block_bytes_)});
}

}  // namespace tarn
