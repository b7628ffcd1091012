#include "alloc/policies/bfc.h"

namespace tarn {
namespace {

constexpr Index kUnit = 256;

// A chunk is split only if it is twice the request, or would waste this much.
constexpr Index kMaxWaste = 128 * kMiB;

}  // namespace

Bfc::Bfc(std::pmr::memory_resource& upstream, Index first_region)
    : upstream_(upstream), first_region_(round_up(std::max(first_region, kUnit), kUnit)), next_region_(first_region_) {}

void* Bfc::do_allocate(size_t bytes, size_t /*alignment*/) {
  const Index size = padded_size(bytes, kUnit);
  if (free_.empty() || free_.rbegin()->first < size) add_region(size);
  const auto best = free_.lower_bound({size, nullptr});
  std::byte* begin = best->second;
  Chunk& chunk = chunks_.at(begin);
  if (chunk.size - size >= std::min(size, kMaxWaste)) {
    add_free_chunk(begin + size, chunk.size - size, chunk.region);
    chunk.size = size;
  }
  chunk.free_list_node = free_.extract(best);
  unpoison(begin, bytes);
  return begin;
}

void Bfc::do_deallocate(void* block, size_t bytes, size_t /*alignment*/) {
  poison(block, bytes);
  auto chunk = chunks_.find(static_cast<std::byte*>(block));
  const auto can_merge_with = [&](Chunks::iterator neighbour) {
    return neighbour->second.is_free() && neighbour->second.region.begin == chunk->second.region.begin;
  };
  if (const auto next = std::next(chunk); next != chunks_.end() && can_merge_with(next)) {
    free_.erase({next->second.size, next->first});
    chunk->second.size += next->second.size;
    chunks_.erase(next);
  }
  if (chunk != chunks_.begin() && can_merge_with(std::prev(chunk))) {
    const auto previous = std::prev(chunk);
    free_.erase({previous->second.size, previous->first});
    previous->second.size += chunk->second.size;
    previous->second.free_list_node = std::move(chunk->second.free_list_node);
    chunks_.erase(std::exchange(chunk, previous));
  }
  FreeList::node_type& node = chunk->second.free_list_node;
  node.value() = {chunk->second.size, chunk->first};
  free_.insert(std::move(node));
}

// It looks at just the first chunk of each region.
void Bfc::trim() {
  for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
    const Region region = chunk->second.region;
    if (!chunk->second.is_free() || chunk->second.size < region.size) {
      chunk = chunks_.lower_bound(region.begin + region.size);
      continue;
    }
    free_.erase({region.size, region.begin});
    chunk = chunks_.erase(chunk);
    region.give_back(upstream_);
    next_region_ = first_region_;  // or regions would double for ever in a cycle of work and trimming
  }
}

void Bfc::add_region(Index needed) {
  Index wanted = next_region_;
  while (wanted < needed) wanted *= 2;
  const Region region = Region::take(upstream_, wanted, needed);
  try {
    add_free_chunk(region.begin, region.size, region);
  } catch (const std::bad_alloc&) {
    region.give_back(upstream_);
    throw;
  }
  if (region.size == wanted) next_region_ = 2 * wanted;
}

// If it throws, nothing has changed.
void Bfc::add_free_chunk(std::byte* begin, Index size, Region region) {
  const auto entry = free_.emplace(size, begin).first;
  try {
    chunks_.emplace(begin, Chunk{size, region});
  } catch (const std::bad_alloc&) {
    free_.erase(entry);
    throw;
  }
}

}  // namespace tarn
