#pragma once

#include <map>
#include <memory>
#include <optional>

#include "models/grammar/stacks.h"

namespace tarn::grammar {

// Matches a grammar byte by byte, as a lazy DFA. A state stands for all the stacks by which the text so far can go on.
// States and their transitions are made when first needed and then kept, so that a step is mostly one look-up.
class Automaton {
 public:
  using State = std::int32_t;
  static constexpr State kDead = 0;   // no text that begins like this matches
  static constexpr State kStart = 1;  // from any other, a match can be reached

  // The root must be possible.
  Automaton(Grammar grammar, Rule root);

  // An automaton whose kStart is that state, and whose other states are its own. It shares this one's stacks, so the
  // two must not be used at the same time.
  Automaton starting_at(State state) const { return {stacks_, states_[state]}; }

  State next(State state, unsigned char byte) {
    const State known = transitions_[state * Index{256} + byte];
    return known >= 0 ? known : add_transition(state, byte);
  }

  bool matches(State state) const { return states_[state].matches; }
  // It takes sets as mere arrays, and only tells where they are.
  bool has_sets() const { return stacks_->has_sets(); }
  bool is_before_set(State state) const { return states_[state].is_before_set; }
  bool is_in_set(State state) const { return states_[state].is_in_set; }
  // The byte that must come next, if there is no choice.
  std::optional<unsigned char> forced_byte(State state) const;
  bool is_large() const { return states_.size() > 1 << 14 || stacks_->size() > 1 << 20; }
  size_t bytes() const;  // roughly

 private:
  using Stack = Stacks::Stack;

  Automaton(std::shared_ptr<Stacks> stacks, Stacks::Closure start);

  State add_transition(State state, unsigned char byte);
  State state_of(const std::vector<Stack>& rests);
  State add_state(Stacks::Closure closure);

  std::shared_ptr<Stacks> stacks_;
  std::vector<Stacks::Closure> states_;
  std::map<std::vector<Stack>, State> known_states_;
  std::vector<State> transitions_;  // negative where not yet known
};

}  // namespace tarn::grammar
