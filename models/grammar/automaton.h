#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "models/grammar/grammar.h"

namespace tarn::grammar {

// Matches a grammar byte by byte. A state stands for all the ways in which the text so far can go on, each a stack of
// unfinished rules. States and their transitions are made when first needed and then kept, so that a step is mostly one
// look-up.
class Automaton {
 public:
  using State = std::int32_t;
  static constexpr State kDead = 0;   // no text that begins like this matches
  static constexpr State kStart = 1;  // from any other, a match can be reached

  // The root must be possible.
  Automaton(Grammar grammar, Rule root);

  State next(State state, unsigned char byte) {
    const State known = transitions_[state * Index{256} + byte];
    return known >= 0 ? known : add_transition(state, byte);
  }

  bool matches(State state) const { return states_[state].matches; }
  // It takes sets as mere arrays, and only tells where they are.
  bool has_sets() const { return has_sets_; }
  bool is_before_set(State state) const { return states_[state].is_before_set; }
  bool is_in_set(State state) const { return states_[state].is_in_set; }
  // The byte that must come next, if there is no choice.
  std::optional<unsigned char> forced_byte(State state) const;
  bool is_large() const { return states_.size() > 1 << 14 || frames_.size() > 1 << 20; }
  size_t bytes() const;  // roughly

 private:
  using Stack = std::int32_t;
  static constexpr Stack kEmptyStack = -1;

  struct Frame {
    Rule rule;
    Index parts_done;
    Stack below;
    bool is_in_set = false;  // follows from the others
    bool operator<(const Frame& other) const {
      return std::tie(rule, parts_done, below) < std::tie(other.rule, other.parts_done, other.below);
    }
  };

  struct Ways {
    std::vector<Stack> stacks;  // each with a byte on top
    bool matches = false;
    bool is_before_set = false;
    bool is_in_set = false;
  };

  Stack push(Frame frame);
  State add_transition(State state, unsigned char byte);
  State state_of(const std::vector<Stack>& stacks);
  Ways unfold(const std::vector<Stack>& rests);
  void expand(Frame frame, std::vector<Stack>& stacks);

  Grammar grammar_;
  bool has_sets_ = false;
  std::vector<Frame> frames_;
  std::map<Frame, Stack> known_frames_;
  std::vector<Ways> states_;
  std::map<std::vector<Stack>, State> known_states_;
  std::vector<State> transitions_;  // negative where not yet known
};

}  // namespace tarn::grammar
