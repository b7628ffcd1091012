#pragma once

#include <optional>
#include <set>
#include <span>

#include "models/runtime/cache/kv_block.h"

namespace tarn {

// The index of the prefix cache: a radix tree whose nodes are KV blocks. It compares tokens and not their hashes, so
// it has no collisions, and matches to the token within a block. Only full blocks have children.
class PrefixTree {
 public:
  // All that a block's contents depend on.
  struct Key {
    const KvBlock* parent;
    AdapterSet adapters;
    std::span<const Token> tokens;
  };

  PrefixPath longest_prefix(std::span<const Token> tokens, AdapterSet adapters) const;
  std::optional<BlockHandle> find(Key key) const;

  // Lets later requests find an unpublished block. Blocks that are not full may have equal keys.
  void publish(BlockHandle block, Key key);
  // Does nothing if it is not published. It must have no children.
  void unpublish(BlockHandle block);
  // Makes a published block without children stand for only its first tokens.
  void shorten(BlockHandle block, Index tokens);

 private:
  struct ByKey {
    using is_transparent = void;
    static Key key_of(Key key) { return key; }
    static Key key_of(BlockHandle block) { return {block->parent, block->adapters, block->tokens}; }
    static bool less(Key a, Key b);
    bool operator()(const auto& a, const auto& b) const { return less(key_of(a), key_of(b)); }
    // Blocks with equal keys are ordered by address, so that one of them is found without a scan.
    bool operator()(BlockHandle a, BlockHandle b) const {
      return less(key_of(a), key_of(b)) || (!less(key_of(b), key_of(a)) && std::less()(&*a, &*b));
    }
  };

  BlockMatch best_child(Key wanted) const;

  std::set<BlockHandle, ByKey> blocks_;
};

// The tokens that fall in the block of this index.
inline std::span<const Token> tokens_of_block(std::span<const Token> tokens, Index index) {
  const Index first = index * kBlockTokens;
  return tokens.subspan(first, std::min(kBlockTokens, std::ssize(tokens) - first));
}

}  // namespace tarn
