#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "models/grammar/position.h"

// Constrained decoding: at each step, the logits of the tokens that a grammar does not allow are masked.
namespace tarn::grammar {

// What all answers under one grammar share: its automaton, and the token masks of the states that they have been in.
// Both are built as they are needed, by whichever thread needs them, so every call takes a lock.
class CompiledGrammar {
 public:
  using State = Automaton::State;

  CompiledGrammar(std::shared_ptr<const TokenTrie> trie, Grammar grammar, Rule root)
      : trie_(std::move(trie)), automaton_(std::move(grammar), root) {}

  // It only grows, so a long job should replace it then.
  bool is_large() const;
  size_t bytes() const;  // roughly

  const TokenTrie& trie() const { return *trie_; }

  bool allows_text(State state);
  bool matches(State state);
  TokenTrie::Mask allowed_tokens(State state);  // with the end tokens, if the state matches
  // Those of them that repeat no item of a set, if that rules any out. Empty if no text remains.
  std::optional<TokenTrie::Mask> without_repeats(const Position& position);
  void accept(Position& position, Token token);
  bool allows(State state, Token token);
  std::vector<Token> forced_tokens(State state);

 private:
  const TokenTrie::Mask& cached_mask(State state);
  TokenTrie::Mask with_end_tokens(TokenTrie::Mask mask, State state) const;

  std::shared_ptr<const TokenTrie> trie_;
  mutable std::mutex mutex_;
  Automaton automaton_;
  std::unordered_map<State, TokenTrie::Mask> masks_;
};

// Holds one answer to a grammar.
class GrammarMatcher {
 public:
  explicit GrammarMatcher(std::shared_ptr<CompiledGrammar> grammar)
      : grammar_(std::move(grammar)), without_repeats_(grammar_->without_repeats(position_)) {}

  // Whether any token but an end token may come next.
  bool can_go_on() const {
    return without_repeats_ ? !without_repeats_->empty() : grammar_->allows_text(position_.state());
  }
  bool is_satisfied() const { return grammar_->matches(position_.state()); }

  // Sets the logits of the tokens that may not come next to minus infinity. It must be able to go on.
  void restrict(std::span<float> logits) const;

  // The tokens that restrict() leaves, in ascending order.
  std::vector<Token> allowed_tokens() const;

  // For any token but an end token.
  bool allows(Token token) const;

  // A token's bytes, as the grammar reads them.
  const std::string& spelling(Token token) const { return grammar_->trie().spelling(token); }

  // The start of the text that must come next, split into the longest tokens.
  std::vector<Token> forced_tokens() const { return grammar_->forced_tokens(position_.state()); }

  void accept(Token token);

 private:
  TokenTrie::Mask mask() const;

  std::shared_ptr<CompiledGrammar> grammar_;
  Position position_;
  std::optional<TokenTrie::Mask> without_repeats_;
};

}  // namespace tarn::grammar
