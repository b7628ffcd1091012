#include "models/runtime/cache/kv_cache.h"

#include <algorithm>

namespace tarn {
namespace {

bool has_part(const KvBlock& block, BlockPart::Kind kind) {
  if (kind == BlockPart::Kind::kFullAttention) return true;
  return (kind == BlockPart::Kind::kSlidingWindow ? block.sliding_part : block.checkpoint).has_value();
}

// Holds blocks for the length of a scope.
struct HeldBlocks {
  ~HeldBlocks() { cache.release(table); }

  KvCache& cache;
  BlockTable table = {};
};

}  // namespace

KvCache::KvCache(const KvLayout& layout, const KvCacheOptions& options, Memory& memory)
    : prefix_cache_(options.prefix_cache),
      memory_(memory),
      device_(memory.device()),
      pool_(layout.block_bytes(), options.max_blocks, options.retained_blocks, memory.cache()),
      windows_(layout, options.max_sliding_parts, memory),
      states_(layout.state_bytes, options.max_states, options.prefix_cache, memory) {}

PrefixPath KvCache::usable_part(PrefixPath path) const {
  states_.trim_to_usable(path);
  windows_.trim_to_usable(path);
  return path;
}

KvCache::Match KvCache::find(std::span<const Token> tokens, AdapterSet adapters) const {
  const PrefixPath path = usable_part(tree_.longest_prefix(tokens, adapters));
  const auto is_in_use = [](BlockMatch match) { return match.tokens == kBlockTokens && match.block->ref_count > 0; };
  return {tokens_in(path), std::ranges::count_if(path, is_in_use)};
}

void KvCache::reuse(BlockTable& table, std::span<const Token> tokens, AdapterSet adapters) {
  const PrefixPath matched = tree_.longest_prefix(tokens, adapters);
  const PrefixPath path = usable_part(matched);
  table.adapters_ = adapters;
  table.branch_points_ = {tokens_in(path), tokens_in(matched), std::ssize(tokens)};
  for (const BlockMatch match : path) {
    const bool can_append_in_place = match.block->ref_count == 0 && match.tokens == std::ssize(match.block->tokens);
    if (match.tokens == kBlockTokens || can_append_in_place) {
      pool_.acquire(match.block);
      table.push_back(match.block);
      if (table.size() > windows_.first_block(tokens_in(path))) windows_.acquire(table, table.size() - 1);
      table.tokens_ += match.tokens;
    } else {
      append_copy(table, match);
    }
  }
  states_.resume(table);
}

// Copy-on-write. The new block, or its sliding part, may be the source's own, if that has just been evicted for it.
void KvCache::append_copy(BlockTable& table, BlockMatch source) {
  pool_.touch(source.block);
  const std::byte* sliding_part = windows_.peek(*source.block);
  grow(table, table.tokens_ + source.tokens);
  if (table.blocks_.back() != source.block->bytes.data())
    device_.copy(source.block->bytes.data(), block_bytes(), table.blocks_.back());
  windows_.copy_to_last(sliding_part, table);
  table.tokens_ += source.tokens;
}

void KvCache::grow(BlockTable& table, Index tokens) {
  while (table.size() * kBlockTokens < tokens)
    table.push_back(pool_.allocate([&](BlockHandle evicted) { unpublish(evicted); }));
  windows_.acquire_from(table, table.tokens_ / kBlockTokens);
  states_.acquire(table);
}

void KvCache::commit(BlockTable& table, std::span<const Token> tokens) {
  const Index first = std::exchange(table.tokens_, std::ssize(tokens)) / kBlockTokens;
  for (Index i = first; prefix_cache_ && i * kBlockTokens < std::ssize(tokens); ++i) {
    unpublish(table.handles_[i]);
    const PrefixTree::Key key = {i == 0 ? nullptr : &*table.handles_[i - 1], table.adapters_,
                                 tokens_of_block(tokens, i)};
    const std::optional<BlockHandle> duplicate =
        std::ssize(key.tokens) == kBlockTokens ? tree_.find(key) : std::nullopt;
    if (duplicate) {
      deduplicate(table, i, *duplicate);
    } else {
      tree_.publish(table.handles_[i], key);
    }
  }
  windows_.slide(table);
}

// The two blocks have the same bits, and the children of both must be found under one.
void KvCache::deduplicate(BlockTable& table, Index index, BlockHandle duplicate) {
  windows_.hand_over(table, index, *duplicate);
  pool_.acquire(duplicate);
  pool_.release(std::exchange(table.handles_[index], duplicate));
  table.blocks_[index] = duplicate->bytes.data();
  windows_.acquire(table, index);
}

Index KvCache::truncate(BlockTable& table, Index tokens) {
  Index kept = std::clamp<Index>(tokens, 0, table.tokens_);
  while (kept > 0 && !can_resume_at(table, kept)) --kept;
  auto& [reused, matched, prompt] = table.branch_points_;
  reused = std::min(reused, kept);
  matched = std::min(matched, tokens);
  prompt = std::min(prompt, tokens);

  states_.roll_back(table, kept);
  release_blocks_from(table, ceil_div(kept, kBlockTokens));
  windows_.acquire_from(table, windows_.first_block(kept));
  table.tokens_ = kept;
  if (kept % kBlockTokens == 0) return kept;

  const BlockMatch last = {table.handles_.back(), kept % kBlockTokens};
  if (needs_copy_at(table, kept)) {
    release_blocks_from(table, table.size() - 1);
    table.tokens_ -= last.tokens;
    append_copy(table, last);
  } else if (last.block->is_published) {
    tree_.shorten(last.block, last.tokens);
  }
  return kept;
}

// Whether the next token would go into a block that other sequences may share, and that may have children. A block
// that is not full has neither, since others only ever copy it.
bool KvCache::needs_copy_at(const BlockTable& table, Index tokens) {
  if (tokens % kBlockTokens == 0) return false;
  const KvBlock& block = *table.handles_[tokens / kBlockTokens];
  return block.is_published && std::ssize(block.tokens) == kBlockTokens;
}

bool KvCache::can_resume_at(const BlockTable& table, Index tokens) const {
  const bool can_copy = available_blocks() > 0 || table.handles_.back()->ref_count == 1;  // that one is released first
  return (can_copy || !needs_copy_at(table, tokens)) && states_.can_resume_at(table, tokens) &&
         windows_.can_resume_at(table, tokens);
}

void KvCache::release(BlockTable& table) {
  states_.release(table);
  release_blocks_from(table, 0);
  table = {};
}

void KvCache::release_blocks_from(BlockTable& table, Index first) {
  for (Index i = first; i < table.size(); ++i) windows_.release(table, i, /*keep_cached=*/true);
  for (; table.size() > first; table.pop_back()) pool_.release(table.handles_.back());
}

void KvCache::discard_sliding_parts(BlockTable& table, Index blocks) {
  for (Index i = 0; i < blocks; ++i) windows_.release(table, i, /*keep_cached=*/false);
}

PrefixPath KvCache::full_blocks_of(std::span<const Token> tokens, AdapterSet adapters) const {
  PrefixPath path = tree_.longest_prefix(tokens, adapters);
  path.resize(tokens_in(path) / kBlockTokens);
  return path;
}

std::vector<BlockPart> KvCache::cached_parts(std::span<const Token> tokens, AdapterSet adapters) const {
  using enum BlockPart::Kind;
  const PrefixPath path = full_blocks_of(tokens, adapters);
  std::vector<BlockPart> parts;
  for (Index i = 0; i < std::ssize(path); ++i) {
    for (const BlockPart::Kind kind : {kFullAttention, kSlidingWindow, kCheckpoint}) {
      if (has_part(*path[i].block, kind)) parts.push_back({kind, i});
    }
  }
  return parts;
}

bool KvCache::read(std::span<const Token> tokens, AdapterSet adapters, BlockPart part, std::byte* to) const {
  const PrefixPath path = full_blocks_of(tokens.first((part.block + 1) * kBlockTokens), adapters);
  if (std::ssize(path) <= part.block || !has_part(*path.back().block, part.kind)) return false;
  const KvBlock& block = *path.back().block;
  const std::byte* from = block.bytes.data();
  if (part.kind == BlockPart::Kind::kSlidingWindow) from = PartStore::bytes_in(block.sliding_part);
  if (part.kind == BlockPart::Kind::kCheckpoint) from = PartStore::bytes_in(block.checkpoint);
  device_.read(from, {to, static_cast<size_t>(part_bytes(part.kind))});
  return true;
}

Index KvCache::insert(std::span<const Token> tokens, AdapterSet adapters, std::span<const BlockPart> parts,
                      FunctionRef<const std::byte*(BlockPart)> bytes_of) {
  // The blocks so far are held, so that none is evicted to make room for a later one.
  HeldBlocks held = {*this};
  BlockTable& table = held.table;
  table.adapters_ = adapters;
  for (const BlockMatch match : full_blocks_of(tokens, adapters)) {
    table.push_back(match.block);
    pool_.acquire(match.block);
  }
  Index done = 0;
  for (; done < std::ssize(parts); ++done) {
    const BlockPart part = parts[done];
    if (part.block < table.size() && has_part(*table.handles_[part.block], part.kind)) continue;
    const bool is_next_block = part == BlockPart{BlockPart::Kind::kFullAttention, table.size()};
    if (is_next_block ? available_blocks() == 0 : part.block >= table.size()) break;
    const std::byte* bytes = bytes_of(part);
    if (bytes == nullptr) break;
    insert_part(table, tokens, part, bytes);
  }
  return done;
}

void KvCache::insert_part(BlockTable& table, std::span<const Token> tokens, BlockPart part, const std::byte* bytes) {
  if (part.kind == BlockPart::Kind::kSlidingWindow) return windows_.insert(*table.handles_[part.block], bytes);
  if (part.kind == BlockPart::Kind::kCheckpoint) return states_.insert_checkpoint(*table.handles_[part.block], bytes);
  const KvBlock* parent = part.block == 0 ? nullptr : &*table.handles_.back();
  table.push_back(pool_.allocate([&](BlockHandle evicted) { unpublish(evicted); }));
  const auto block = table.handles_.back();
  windows_.drop(*block);  // which is left from the block's last use
  device_.write({bytes, static_cast<size_t>(block_bytes())}, block->bytes.data());
  tree_.publish(block, {parent, table.adapters_, tokens_of_block(tokens, part.block)});
}

Index KvCache::part_bytes(BlockPart::Kind kind) const {
  if (kind == BlockPart::Kind::kFullAttention) return block_bytes();
  return kind == BlockPart::Kind::kSlidingWindow ? sliding_bytes() : state_bytes();
}

void KvCache::trim() {
  if (!pool_.is_unused()) return;
  windows_.clear();
  states_.clear();
  pool_.clear();
}

void KvCache::clear() {
  pool_.evict_all([&](BlockHandle evicted) { unpublish(evicted); });
  trim();
}

void KvCache::resize(const KvCacheOptions& options) {
  clear();
  memory_.trim();
  pool_.set_limits(options.max_blocks, options.retained_blocks);
  windows_.set_max_parts(options.max_sliding_parts);
  states_.set_max_states(options.max_states);
}

void KvCache::unpublish(BlockHandle block) {
  states_.drop_checkpoint(*block);
  tree_.unpublish(block);
}

}  // namespace tarn
