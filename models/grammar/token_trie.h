#pragma once

#include <string>

#include "core/function_ref.h"
#include "models/grammar/automaton.h"

namespace tarn::grammar {

// A trie of the vocabulary, from which one walk computes a token mask: a byte that the grammar rejects prunes a
// subtree.
//
// Within a string nothing would be pruned, and under maxLength each token would need a new walk. So the masks of the
// "plain" tokens, which have only whole characters that need no escape, are precomputed by length. They are used
// wherever the grammar treats all such characters alike.
class TokenTrie {
 public:
  // A token with no bytes is never allowed, unless it ends the answer.
  TokenTrie(std::vector<std::string> spellings, std::vector<Token> end_tokens);

  using Mask = std::vector<std::uint8_t>;  // a bit for each token

  // The tokens that do not lead to kDead. Empty if there is none.
  Mask allowed(Automaton& automaton, Automaton::State state) const;

  // The longest token that these bytes begin with.
  std::optional<Token> longest_token(std::string_view bytes) const;

  // Visits the bytes of all tokens, depth first, each with the token that ends there or else size(). It goes on to the
  // bytes after one only if `visit` returns true.
  void walk(FunctionRef<bool(size_t depth, char byte, Token token)> visit) const;

  // Those with a ',', a ']' or a '}', which may end an item of an array.
  const std::vector<Token>& closing_tokens() const { return closing_tokens_; }

  const std::string& spelling(Token token) const { return spellings_[token]; }
  Index size() const { return std::ssize(spellings_); }
  const std::vector<Token>& end_tokens() const { return end_tokens_; }

 private:
  struct Node {
    std::int32_t after_subtree;
    Token token;  // one past the vocabulary, if none ends here
    std::uint16_t depth;
    unsigned char byte;
  };
  using Nodes = std::vector<Node>;  // in depth-first order

  Nodes nodes_of(const std::vector<Token>& sorted_tokens) const;

  std::vector<std::string> spellings_;
  std::vector<Token> end_tokens_;
  std::vector<Token> closing_tokens_;
  Nodes all_;
  Nodes all_but_plain_;
  std::vector<Mask> plain_;  // those of at most so many characters
};

}  // namespace tarn::grammar
