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
  if (chunk.size == chunk.region.size) free_regions_.erase(begin);
  if (chunk.size - size >= std::min(size, kMaxWaste)) {
    add_free_chunk(begin + size, chunk.size - size, chunk.region);
    chunk.size = size;
  }
  chunk.free = false;
  free_.erase(best);
  unpoison(begin, bytes);
  return begin;
}

void Bfc::do_deallocate(void* block, size_t bytes, size_t /*alignment*/) {
  poison(block, bytes);
  const auto chunk = chunks_.find(static_cast<std::byte*>(block));
  const Region region = chunk->second.region;
  Region merged = {chunk->first, chunk->second.size};
  if (chunk != chunks_.begin()) absorb_if_free(std::prev(chunk), region, merged);
  if (const auto next = chunks_.erase(chunk); next != chunks_.end()) absorb_if_free(next, region, merged);
  add_free_chunk(merged.begin, merged.size, region);
}

void Bfc::trim() {
  for (std::byte* begin : free_regions_) {
    const Region region = chunks_.extract(begin).mapped().region;
    free_.erase({region.size, begin});
    region.give_back(upstream_);
    next_region_ = first_region_;  // or regions would double for ever in a cycle of work and trimming
  }
  free_regions_.clear();
}

void Bfc::add_region(Index needed) {
  Index wanted = next_region_;
  while (wanted < needed) wanted *= 2;
  const Region region = Region::take(upstream_, wanted, needed);
  if (region.size == wanted) next_region_ = 2 * wanted;
  add_free_chunk(region.begin, region.size, region);
}

void Bfc::add_free_chunk(std::byte* begin, Index size, Region region) {
  chunks_.emplace(begin, Chunk{size, region, true});
  free_.emplace(size, begin);
  if (size == region.size) free_regions_.insert(begin);
}

void Bfc::absorb_if_free(Chunks::iterator neighbour, Region region, Region& merged) {
  const auto [begin, chunk] = *neighbour;
  if (!chunk.free || chunk.region.begin != region.begin) return;
  merged = {std::min(merged.begin, begin), merged.size + chunk.size};
  free_.erase({chunk.size, begin});
  chunks_.erase(neighbour);
}

}  // namespace tarn
