#pragma once

#include <map>
#include <span>
#include <tuple>

#include "models/grammar/grammar.h"

namespace tarn::grammar {

// The stacks of a grammar's nondeterministic pushdown automaton. Each holds the rules that one parse of the text has
// begun and not finished. They are hash-consed: stacks share the frames below their tops, and an id stands for each.
class Stacks {
 public:
  using Stack = std::int32_t;
  static constexpr Stack kEmpty = -1;

  struct Closure {
    std::vector<Stack> stacks;  // each with a byte on top
    bool matches = false;
    bool is_before_set = false;
    bool is_in_set = false;
  };

  explicit Stacks(Grammar grammar);

  Stack start(Rule root) { return push({root, kEmpty, 0}); }

  // The epsilon closure: all that these stacks lead to without reading a byte.
  Closure closure(const std::vector<Stack>& rests);

  // For a stack with a byte on top: the values that it takes, and what is left after one of them.
  const std::bitset<256>& next_bytes(Stack stack) const { return grammar_[entries_[stack].frame.rule].bytes; }
  Stack below(Stack stack) const { return entries_[stack].frame.below; }

  bool has_sets() const { return has_sets_; }
  size_t size() const { return entries_.size(); }
  size_t bytes() const;  // roughly

 private:
  struct Frame {
    Rule rule;
    Stack below;
    Index parts_done;
    bool operator<(const Frame& other) const {
      return std::tie(rule, parts_done, below) < std::tie(other.rule, other.parts_done, other.below);
    }
  };

  // A long array of a wide choice makes millions of these, so they are kept small.
  struct Entry {
    Frame frame;
    bool is_in_set;
    std::int32_t num_successors = 0;
    Index first_successor = -1;  // in successors_; negative until they are needed
    Index last_epoch = 0;        // that reached it
  };

  struct RuleUses {
    Index epoch = 0;  // in which they were counted
    size_t count = 0;
  };

  Stack push(Frame frame);
  size_t count_use(Rule rule);
  std::span<const Stack> successors_of(Stack stack);
  void expand(Frame frame, std::vector<Stack>& stacks);

  Grammar grammar_;
  bool has_sets_ = false;
  std::vector<Entry> entries_;
  std::map<Frame, Stack> known_frames_;
  std::vector<Stack> successors_;
  std::vector<RuleUses> uses_;
  Index epoch_ = 0;  // counts the calls of closure(), so that none has to clear the marks of the one before
};

}  // namespace tarn::grammar
