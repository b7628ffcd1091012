#include "alloc/policies/caching.h"

#include <bit>

namespace tarn {

void* Caching::do_allocate(size_t bytes, size_t /*alignment*/) {
  const Index size = size_for(bytes);
  const auto list = lists_.find(size);
  std::byte* block = nullptr;
  if (list == lists_.end() || list->second.empty()) {
    block = Region::take(upstream_, size).begin;
  } else {
    block = list->second.back().begin;
    list->second.pop_back();
    idle_bytes_ -= size;
  }
  ++live_blocks_;
  unpoison(block, bytes);
  return block;
}

void Caching::do_deallocate(void* block, size_t bytes, size_t /*alignment*/) {
  const Region region = {static_cast<std::byte*>(block), size_for(bytes)};
  --live_blocks_;
  // One block beyond the cap would only push out all the others, and then itself.
  if (match_ == Match::kClass && region.size > cap_) return region.give_back(upstream_);
  poison(block, bytes);
  try {
    lists_[region.size].push_back({region.begin, ++clock_});
  } catch (const std::bad_alloc&) {
    return region.give_back(upstream_);  // there is no room even to list it, and a release must not fail
  }
  idle_bytes_ += region.size;
  if (match_ == Match::kClass) {
    while (idle_bytes_ > cap_) evict_oldest();
  } else if (live_blocks_ == 0 && idle_bytes_ > cap_) {
    trim();
  }
}

void Caching::trim() {
  for (const auto& [size, list] : lists_) {
    for (const Idle& idle : list) Region{idle.begin, size}.give_back(upstream_);
  }
  lists_.clear();
  idle_bytes_ = 0;
}

Index Caching::size_for(size_t bytes) const {
  const Index size = padded_size(bytes);
  return match_ == Match::kExact ? size : round_up(size, static_cast<Index>(std::bit_floor<size_t>(size)) / 4);
}

void Caching::evict_oldest() {
  const auto age = [&](const auto& entry) { return entry.second.empty() ? -1 : clock_ - entry.second.front().since; };
  auto& [size, list] = *std::ranges::max_element(lists_, {}, age);
  Region{list.front().begin, size}.give_back(upstream_);
  list.pop_front();
  idle_bytes_ -= size;
}

}  // namespace tarn
