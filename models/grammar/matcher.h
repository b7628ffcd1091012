#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "models/grammar/token_trie.h"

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

  bool allows_text(State state);
  bool matches(State state);
  TokenTrie::Mask allowed_tokens(State state);  // with the end tokens, if the state matches
  State after(State state, Token token);
  bool allows(State state, Token token);
  std::vector<Token> forced_tokens(State state);

 private:
  const TokenTrie::Mask& cached_mask(State state);

  std::shared_ptr<const TokenTrie> trie_;
  mutable std::mutex mutex_;
  Automaton automaton_;
  std::unordered_map<State, TokenTrie::Mask> masks_;
};

// Holds one answer to a grammar.
class GrammarMatcher {
 public:
  explicit GrammarMatcher(std::shared_ptr<CompiledGrammar> grammar) : grammar_(std::move(grammar)) {}

  // Whether any token but an end token may come next.
  bool can_go_on() const { return grammar_->allows_text(state_); }
  bool is_satisfied() const { return grammar_->matches(state_); }

  // Sets the logits of the tokens that may not come next to minus infinity. It must be able to go on.
  void restrict(std::span<float> logits) const;

  // For any token but an end token.
  bool allows(Token token) const { return grammar_->allows(state_, token); }

  // The start of the text that must come next, split into the longest tokens.
  std::vector<Token> forced_tokens() const { return grammar_->forced_tokens(state_); }

  void accept(Token token) { state_ = grammar_->after(state_, token); }

 private:
  std::shared_ptr<CompiledGrammar> grammar_;
  Automaton::State state_ = Automaton::kStart;
};

}  // namespace tarn::grammar
