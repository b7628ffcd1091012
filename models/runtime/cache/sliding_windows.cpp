#include "models/runtime/cache/sliding_windows.h"

#include <algorithm>

namespace tarn {

void SlidingWindows::trim_to_usable(PrefixPath& path) const {
  if (!is_enabled()) return;
  Index usable = 0;
  for (Index i = 0, last_missing = -1; i < std::ssize(path); ++i) {
    if (!path[i].block->sliding_part) last_missing = i;
    if (last_missing < std::min(first_block(i * kBlockTokens + path[i].tokens), i)) usable = i + 1;
  }
  path.resize(usable);
}

bool SlidingWindows::can_resume_at(const BlockTable& table, Index tokens) const {
  for (Index i = first_block(tokens); is_enabled() && i * kBlockTokens < tokens; ++i) {
    if (!table.handles_[i]->sliding_part) return false;
  }
  return true;
}

void SlidingWindows::acquire(BlockTable& table, Index index) {
  if (is_enabled() && table.sliding_parts_[index] == nullptr)
    table.sliding_parts_[index] = parts_.acquire(table.handles_[index]->sliding_part);
}

void SlidingWindows::acquire_from(BlockTable& table, Index first) {
  for (Index i = first; i < table.size(); ++i) acquire(table, i);
}

void SlidingWindows::release(BlockTable& table, Index index, bool keep_cached) {
  KvBlock& block = *table.handles_[index];
  if (std::exchange(table.sliding_parts_[index], nullptr) != nullptr)
    parts_.release(block.sliding_part, keep_cached && block.is_published);
}

// Each window is kept with one block to spare, since a text's last tokens often change when it is continued.
void SlidingWindows::slide(BlockTable& table) {
  if (!is_enabled()) return;
  const Index end = first_block(table.tokens_ - kBlockTokens);
  Index first = end;
  while (first > 0 && table.sliding_parts_[first - 1] != nullptr) --first;
  for (Index i = first; i < end; ++i) release(table, i, is_near_branch_point(table, i));
}

bool SlidingWindows::is_near_branch_point(const BlockTable& table, Index index) const {
  const auto [reused, matched, prompt] = table.branch_points_;
  return std::ranges::any_of(std::array{reused, matched, prompt}, [&](Index tokens) {
    return index >= first_block(tokens - kBlockTokens) && index * kBlockTokens < tokens;
  });
}

void SlidingWindows::hand_over(BlockTable& table, Index index, KvBlock& duplicate) {
  KvBlock& block = *table.handles_[index];
  if (block.sliding_part && !duplicate.sliding_part) {
    PartStore::move(block.sliding_part, duplicate.sliding_part);
  } else {
    release(table, index, false);
  }
}

const std::byte* SlidingWindows::peek(const KvBlock& block) {
  return block.sliding_part ? parts_.peek(block.sliding_part) : nullptr;
}

void SlidingWindows::copy_to_last(const std::byte* source, BlockTable& table) {
  if (table.sliding_parts_.back() != source) device_.copy(source, part_bytes(), table.sliding_parts_.back());
}

}  // namespace tarn
