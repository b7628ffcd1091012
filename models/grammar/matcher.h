#pragma once

#include <memory>
#include <span>
#include <unordered_map>

#include "models/grammar/token_trie.h"

namespace tarn::grammar {

// What all answers under one grammar share: its automaton, and the masks of the states that they have been in.
class CompiledGrammar {
 public:
  CompiledGrammar(std::shared_ptr<const TokenTrie> trie, Grammar grammar, Rule root)
      : trie_(std::move(trie)), automaton_(std::move(grammar), root) {}

  // It only grows, so a long job should replace it then.
  bool is_large() const { return automaton_.is_large(); }

 private:
  friend class GrammarMatcher;

  const TokenTrie::Mask& mask(Automaton::State state);

  std::shared_ptr<const TokenTrie> trie_;
  Automaton automaton_;
  std::unordered_map<Automaton::State, TokenTrie::Mask> masks_;
};

// Holds one answer to a grammar.
class GrammarMatcher {
 public:
  explicit GrammarMatcher(std::shared_ptr<CompiledGrammar> guide) : guide_(std::move(guide)) {}

  // Whether any token but an end token may come next.
  bool can_go_on() const { return !guide_->mask(state_).empty(); }
  bool is_satisfied() const { return guide_->automaton_.matches(state_); }

  // Sets the logits of the tokens that may not come next to minus infinity. It must be able to go on.
  void restrict(std::span<float> logits) const;

  void accept(Token token);

 private:
  std::shared_ptr<CompiledGrammar> guide_;
  Automaton::State state_ = Automaton::kStart;
};

}  // namespace tarn::grammar
