#pragma once

#include <map>
#include <span>
#include <tuple>

#include "models/grammar/grammar.h"

namespace tarn::grammar {

// The stacks of a grammar's pushdown automaton. Each is one way in which a text can go on: the rules that it has begun
// and not finished. Stacks share the frames below their tops, so that a number stands for a whole one.
class Stacks {
 public:
  using Stack = std::int32_t;
  static constexpr Stack kEmpty = -1;

  struct Ways {
    std::vector<Stack> stacks;  // each with a byte on top
    bool matches = false;
    bool is_before_set = false;
    bool is_in_set = false;
  };

  explicit Stacks(Grammar grammar);

  Stack start(Rule root) { return push({root, kEmpty, 0}); }

  // All that these stacks lead to without a byte.
  Ways unfold(const std::vector<Stack>& rests);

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
    Index last_unfolding = 0;    // that reached it
  };

  struct RuleUses {
    Index unfolding = 0;  // in which they were counted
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
  Index unfolding_ = 0;  // counts the calls of unfold(), so that none has to clear the marks of the one before
};

}  // namespace tarn::grammar
