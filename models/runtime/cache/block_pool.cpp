#include "models/runtime/cache/block_pool.h"

namespace tarn {
namespace {

// The pool grows for the sake of cached prefixes only while they hold fewer tokens than this.
constexpr Index kMaxCachedTokens = 8192;

}  // namespace

BlockHandle BlockPool::allocate(FunctionRef<void(BlockHandle)> evict) {
  const bool may_grow = size() < max_blocks_ && std::ssize(cached_) * kBlockTokens < kMaxCachedTokens;
  if (free_.empty() && !may_grow && !cached_.empty()) {
    evict(cached_.begin());
    free_.splice(free_.end(), cached_, cached_.begin());
  }
  if (free_.empty()) reserve(size() + 1);
  in_use_.splice(in_use_.end(), free_, std::prev(free_.end()));
  in_use_.back().ref_count = 1;
  return std::prev(in_use_.end());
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
