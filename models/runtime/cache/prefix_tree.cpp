#include "models/runtime/cache/prefix_tree.h"

#include <algorithm>

#include "core/strings.h"

namespace tarn {

bool PrefixTree::ByKey::less(Key a, Key b) {
  if (a.parent != b.parent) return std::less()(a.parent, b.parent);
  if (a.adapters != b.adapters) return a.adapters < b.adapters;
  return std::ranges::lexicographical_compare(a.tokens, b.tokens);
}

PrefixPath PrefixTree::longest_prefix(std::span<const Token> tokens, AdapterSet adapters) const {
  PrefixPath path;
  for (const KvBlock* parent = nullptr; std::ssize(path) * kBlockTokens < std::ssize(tokens);) {
    const BlockMatch match = best_child({parent, adapters, tokens_of_block(tokens, std::ssize(path))});
    if (match.tokens > 0) path.push_back(match);
    if (match.tokens < kBlockTokens) break;
    parent = &*match.block;
  }
  return path;
}

// In sorted order, the longest match is a neighbour of the key.
BlockMatch PrefixTree::best_child(Key wanted) const {
  const auto after = blocks_.lower_bound(wanted);
  BlockMatch best = {{}, 0};
  for (const auto neighbour : {after == blocks_.begin() ? blocks_.end() : std::prev(after), after}) {
    if (neighbour == blocks_.end()) continue;
    const auto block = *neighbour;
    if (block->parent != wanted.parent || block->adapters != wanted.adapters) continue;
    const Index common = common_prefix(block->tokens, wanted.tokens);
    if (common > best.tokens) best = {block, common};
  }
  return best;
}

std::optional<BlockHandle> PrefixTree::find(Key key) const {
  const auto found = blocks_.find(key);
  return found == blocks_.end() ? std::nullopt : std::optional(*found);
}

void PrefixTree::publish(BlockHandle block, Key key) {
  block->parent = key.parent;
  block->adapters = key.adapters;
  block->tokens.reserve(kBlockTokens);
  block->tokens.assign(key.tokens.begin(), key.tokens.end());
  blocks_.insert(block);
  block->is_published = true;
}

void PrefixTree::unpublish(BlockHandle block) {
  if (std::exchange(block->is_published, false)) blocks_.erase(block);
}

void PrefixTree::shorten(BlockHandle block, Index tokens) {
  const std::vector<Token> kept(block->tokens.begin(), block->tokens.begin() + tokens);
  unpublish(block);
  publish(block, {block->parent, block->adapters, kept});
}

}  // namespace tarn
