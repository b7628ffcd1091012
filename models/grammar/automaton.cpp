#include "models/grammar/automaton.h"

namespace tarn::grammar {

Automaton::Automaton(Grammar grammar, Rule root) : stacks_(std::make_shared<Stacks>(std::move(grammar))) {
  state_of({});
  state_of({stacks_->start(root)});
}

Automaton::Automaton(std::shared_ptr<Stacks> stacks, Stacks::Closure start) : stacks_(std::move(stacks)) {
  state_of({});
  add_state(std::move(start));
}

std::optional<unsigned char> Automaton::forced_byte(State state) const {
  std::bitset<256> allowed;
  for (const Stack stack : states_[state].stacks) allowed |= stacks_->next_bytes(stack);
  if (matches(state) || allowed.count() != 1) return {};
  unsigned char byte = 0;
  while (!allowed[byte]) ++byte;
  return byte;
}

size_t Automaton::bytes() const {
  constexpr size_t kPerState = 128;  // with what it has on the heap
  return stacks_->bytes() + states_.size() * kPerState + transitions_.capacity() * sizeof(State);
}

// Also adds those of the other bytes that the state does not tell from this one.
Automaton::State Automaton::add_transition(State state, unsigned char byte) {
  std::vector<Stack> rests;
  std::bitset<256> alike = ~std::bitset<256>();
  for (const Stack stack : states_[state].stacks) {
    const std::bitset<256>& taken = stacks_->next_bytes(stack);
    if (taken[byte]) rests.push_back(stacks_->below(stack));
    alike &= taken[byte] ? taken : ~taken;
  }
  const State target = state_of(rests);
  for (Index other = 0; other < 256; ++other) {
    if (alike[other]) transitions_[state * Index{256} + other] = target;
  }
  return target;
}

Automaton::State Automaton::state_of(const std::vector<Stack>& rests) {
  if (const auto found = known_states_.find(rests); found != known_states_.end()) return found->second;
  const State state = add_state(stacks_->closure(rests));
  return known_states_[rests] = state;
}

Automaton::State Automaton::add_state(Stacks::Closure closure) {
  states_.push_back(std::move(closure));
  transitions_.resize(states_.size() * 256, -1);
  return static_cast<State>(states_.size() - 1);
}

}  // namespace tarn::grammar
