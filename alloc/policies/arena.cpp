#include "alloc/policies/arena.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tarn {
namespace {

// A round is light if it needs at most half the chunk. Each forward pass is a round, so a server that never falls idle
// still gives back a long prompt's scratch. Faulting that in again adds little to the next long prompt.
constexpr int kLightRoundsBeforeShrinking = 8;
// Steps that are this small are also quick, and would feel the page faults.
constexpr Index kLargestChunkToKeep = 2 * kMiB;

}  // namespace

bool Arena::Chunk::holds(const void* block) const {
  const std::less<const void*> below;
  return !below(block, region.begin) && below(block, region.begin + region.size);
}

std::byte* Arena::Chunk::push(Index size) {
  stack.push_back({used, true});
  return region.begin + std::exchange(used, used + size);
}

// A KV cache may have a million blocks, and frees them in any order.
void Arena::Chunk::release(const void* block) {
  const Index offset = static_cast<const std::byte*>(block) - region.begin;
  const bool is_top = offset == stack.back().offset;
  Block& released = is_top ? stack.back() : *std::ranges::lower_bound(stack, offset, {}, &Block::offset);
  released.live = false;
  for (; !stack.empty() && !stack.back().live; stack.pop_back()) used = stack.back().offset;
}

void* Arena::do_allocate(size_t bytes, size_t /*alignment*/) {
  const Index size = padded_size(bytes);
  // Even if this request is refused: once the stack has unwound, one chunk of that height may serve where several did
  // not.
  peak_height_ = std::max(peak_height_, height() + size);
  recent_height_ = std::max(recent_height_, height() + size);
  peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes_ + size);
  if (in_use_ == 0 || top().used + size > top().region.size) begin_chunk(size);
  std::byte* block = top().push(size);
  live_bytes_ += size;
  unpoison(block, bytes);
  return block;
}

void Arena::do_deallocate(void* block, size_t bytes, size_t /*alignment*/) {
  poison(block, bytes);
  live_bytes_ -= padded_size(bytes);
  const auto first_free = chunks_.begin() + static_cast<Index>(in_use_);
  auto chunk = first_free - 1;
  while (!chunk->holds(block)) --chunk;
  chunk->release(block);
  if (!chunk->stack.empty()) return;
  std::rotate(chunk, chunk + 1, first_free);
  if (--in_use_ == 0) rewind();
}

void Arena::rewind() {
  const Index capacity = chunks_[0].region.size;
  if (chunks_.size() > 1) {
    release_chunks_from(0);
  } else if (capacity > std::max(min_chunk_, kLargestChunkToKeep) && recent_height_ <= capacity / 2) {
    if (++light_rounds_ < kLightRoundsBeforeShrinking) return;
    peak_height_ = recent_height_;
    release_chunks_from(0);
  }
  light_rounds_ = 0;
  recent_height_ = 0;
}

void Arena::trim() {
  release_chunks_from(in_use_);
  peak_height_ = height();
  peak_live_bytes_ = live_bytes_;
}

void Arena::begin_chunk(Index size) {
  if (in_use_ == chunks_.size() || chunks_[in_use_].region.size < size) {
    release_chunks_from(in_use_);
    // The bookkeeping comes first, so that nothing can fail once the region is taken.
    std::pmr::vector<Block> stack(&metadata_);
    stack.reserve(1);
    chunks_.reserve(chunks_.size() + 1);
    chunks_.push_back({Region::take(upstream_, next_chunk_size(size), size), std::move(stack)});
  }
  chunks_[in_use_].base = height();
  ++in_use_;
}

Index Arena::next_chunk_size(Index size) const {
  Index used = 0;
  for (const Chunk& chunk : chunks_) used += chunk.used;
  // Growing by a tenth keeps the slack small, and the number of chunks logarithmic. Cache blocks are all alike, so a
  // whole number of them leaves no tail.
  const Index growth = std::max(min_chunk_, used / 10) / size * size;
  // Where blocks are freed oldest first, the height rises without end, and says nothing of what is needed.
  return in_use_ > 0 ? growth : std::max(growth, std::min(peak_height_, 2 * peak_live_bytes_));
}

void Arena::release_chunks_from(size_t first) {
  for (; chunks_.size() > first; chunks_.pop_back()) chunks_.back().region.give_back(upstream_);
}

}  // namespace tarn
