#pragma once

#include <string_view>
#include <vector>

#include "models/grammar/json_set.h"
#include "models/grammar/token_trie.h"

namespace tarn::grammar {

// Where one answer stands in a grammar: the automaton's state, and the items so far of each set (an array with
// uniqueItems) that it is in.
class Position {
 public:
  Automaton::State state() const { return state_; }
  // The same position in another automaton, which has this number for its state.
  Position with_state(Automaton::State state) const;

  // The grammar must allow the text, and it must repeat no item.
  void accept(Automaton& automaton, std::string_view text);

  // Of the tokens that the state allows, clears those that repeat an item, or after which only a repeat could follow.
  void forbid_repeats(Automaton& automaton, const TokenTrie& trie, TokenTrie::Mask& mask) const;

 private:
  // Returns false if the grammar forbids the byte, or if it repeats an item. With `ends_at_item`, the outermost set is
  // dropped once it has a new item.
  bool advance(Automaton& automaton, char byte, bool ends_at_item = false);
  bool may_repeat() const;
  bool can_avoid_repeat(Automaton& automaton, int& searched) const;

  Automaton::State state_ = Automaton::kStart;
  std::vector<JsonSet> sets_;  // the outermost first
};

}  // namespace tarn::grammar
