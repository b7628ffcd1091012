#include "alloc/policies/arena.h"

namespace tarn {

void* Arena::do_allocate(size_t bytes, size_t /*alignment*/) {
  const Index size = padded_size(bytes);
  // Even if this request is refused: once the stack has unwound, one chunk of that height may serve where several did
  // not.
  peak_height_ = std::max(peak_height_, height_ + size);
  const Block block = stack_.emplace_back(place(size));
  height_ += size;
  unpoison(block.begin, bytes);
  return block.begin;
}

void Arena::do_deallocate(void* block, size_t bytes, size_t /*alignment*/) {
  poison(block, bytes);
  find(static_cast<std::byte*>(block)).live = false;
  for (; !stack_.empty() && !stack_.back().live; stack_.pop_back()) height_ -= stack_.back().size;
  if (stack_.empty() && chunks_.size() > 1) release_chunks_from(0);
}

// A KV cache may have a million blocks, and frees them in any order. The stack is sorted by chunk and address.
Arena::Block& Arena::find(const std::byte* begin) {
  if (stack_.back().begin == begin) return stack_.back();
  const auto holds_it = [&](const Region& region) {
    return !std::less<>()(begin, region.begin) && std::less<>()(begin, region.begin + region.size);
  };
  const size_t chunk = std::ranges::find_if(chunks_, holds_it) - chunks_.begin();
  return *std::partition_point(stack_.begin(), stack_.end(), [&](const Block& block) {
    return block.chunk < chunk || (block.chunk == chunk && block.begin < begin);
  });
}

void Arena::trim() {
  release_chunks_from(stack_.empty() ? 0 : stack_.back().chunk + 1);
  peak_height_ = height_;
}

Arena::Block Arena::place(Index size) {
  size_t chunk = 0;
  if (!stack_.empty()) {
    const Block& top = stack_.back();
    std::byte* next = top.begin + top.size;
    if (next - chunks_[top.chunk].begin + size <= chunks_[top.chunk].size) return {next, size, top.chunk, true};
    chunk = top.chunk + 1;
  }
  if (chunk == chunks_.size() || chunks_[chunk].size < size) {
    release_chunks_from(chunk);
    // Growing by a tenth keeps both the slack and the number of chunks small. Cache blocks are all alike, so a whole
    // number of them leaves no tail.
    const Index growth = std::max(min_chunk_, height_ / 10) / size * size;
    chunks_.push_back(Region::take(upstream_, chunk == 0 ? std::max(growth, peak_height_) : growth, size));
  }
  return {chunks_[chunk].begin, size, chunk, true};
}

void Arena::release_chunks_from(size_t first) {
  for (; chunks_.size() > first; chunks_.pop_back()) chunks_.back().give_back(upstream_);
}

}  // namespace tarn
