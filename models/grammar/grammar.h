#pragma once

#include <bitset>
#include <limits>
#include <string_view>
#include <vector>

#include "core/basics.h"

namespace tarn::grammar {

using Rule = std::int32_t;

inline constexpr Index kUnbounded = std::numeric_limits<std::int32_t>::max();

// A context-free grammar over bytes, with counted repetition. No rule may begin with itself within a sequence.
class Grammar {
 public:
  struct Node {
    enum Kind { kByte, kSequence, kChoice, kRepeat, kText, kState, kSet };

    Kind kind;
    std::vector<Rule> parts = {};
    std::bitset<256> bytes = {};
    Index least = 0;
    Index most = 0;
    bool is_possible = false;  // some text matches it
  };

  Rule byte_in(const std::bitset<256>& bytes) { return add({Node::kByte, {}, bytes}); }
  Rule byte_between(int first, int last);
  Rule one_of(std::string_view bytes);
  Rule literal(std::string_view text);
  Rule sequence(std::vector<Rule> parts) { return add({Node::kSequence, std::move(parts)}); }
  Rule choice(std::vector<Rule> parts) { return add({Node::kChoice, std::move(parts)}); }
  Rule repeat(Rule part, Index least, Index most) { return add({Node::kRepeat, {part}, {}, least, most}); }
  Rule optional(Rule part) { return repeat(part, 0, 1); }
  Rule empty() { return sequence({}); }
  Rule impossible() { return choice({}); }

  // For recursion: a rule can be used before its alternatives are added.
  void add_alternative(Rule choice, Rule part) { nodes_[choice].parts.push_back(part); }

  // Any text up to and including the first `marker`, whose first byte must not recur in it.
  Rule up_to(std::string_view marker);

  // From `least` to `most` characters, among which the marker does not occur. It is ASCII, and as for up_to().
  //
  // The node has three parts for each byte of the marker. Once those before that byte have been seen, they are the
  // characters that go on with the marker, that begin it again, and the others.
  Rule text_without(std::string_view marker, Rule beyond_ascii, Index least, Index most);

  // A state of a finite automaton that takes at most `most` characters, and from here at least `distance`. Its parts
  // are pairs of a character, which must be possible, and the state that it leads to.
  Rule state(Index distance, Index most) { return add({Node::kState, {}, {}, distance, most}); }
  void add_edge(Rule from, Rule character, Rule to) {
    nodes_[from].parts.insert(nodes_[from].parts.end(), {character, to});
  }

  // A JSON array whose items differ. No context-free grammar can say that, so it is GrammarMatcher that sees to it.
  Rule set(Rule array) { return add({Node::kSet, {array}}); }

  // Sets is_possible, by which a matcher avoids every dead end, for the rules from `first` on.
  void mark_possible(Rule first = 0);

  // Removes the rules from `first` on.
  void truncate(Rule first) { nodes_.resize(first); }

  size_t size() const { return nodes_.size(); }
  const Node& operator[](Rule rule) const { return nodes_[rule]; }

 private:
  Rule add(Node node);

  std::vector<Node> nodes_;
};

}  // namespace tarn::grammar
