#include "models/grammar/automaton.h"

#include <array>
#include <cstdlib>
#include <unordered_set>

namespace tarn::grammar {
namespace {

// Alternatives that begin alike and recur can double the ways through a rule with each level. Giving up the later ones
// narrows what may be written, but never makes it invalid. A wide choice loses none, as each alternative has rules of
// its own.
size_t max_ways_through_a_rule(const Grammar& grammar) { return 64 + grammar.size() / 4; }
size_t max_work_for_a_state(const Grammar& grammar) { return 32768 + 4 * grammar.size(); }

}  // namespace

Automaton::Automaton(Grammar grammar, Rule root) : grammar_(std::move(grammar)) {
  for (Rule rule = 0; rule < std::ssize(grammar_); ++rule) has_sets_ |= grammar_[rule].kind == Grammar::Node::kSet;
  state_of({});
  state_of({push({root, 0, kEmptyStack})});
}

Automaton::Stack Automaton::push(Frame frame) {
  const auto place = known_frames_.lower_bound(frame);
  if (place != known_frames_.end() && !(frame < place->first)) return place->second;
  frame.is_in_set = grammar_[frame.rule].kind == Grammar::Node::kSet ||
                    (frame.below != kEmptyStack && frames_[frame.below].is_in_set);
  frames_.push_back(frame);  // first, so that other requests can go on if memory runs out here
  return known_frames_.emplace_hint(place, frame, frames_.size() - 1)->second;
}

std::optional<unsigned char> Automaton::forced_byte(State state) const {
  std::bitset<256> allowed;
  for (const Stack stack : states_[state].stacks) allowed |= grammar_[frames_[stack].rule].bytes;
  if (matches(state) || allowed.count() != 1) return {};
  unsigned char byte = 0;
  while (!allowed[byte]) ++byte;
  return byte;
}

size_t Automaton::bytes() const {
  constexpr size_t kPerEntry = 128;  // with what it has on the heap
  return (grammar_.size() + frames_.size() + states_.size()) * kPerEntry + transitions_.capacity() * sizeof(State);
}

Automaton::State Automaton::add_transition(State state, unsigned char byte) {
  std::vector<Stack> rests;
  for (const Stack stack : states_[state].stacks) {
    if (grammar_[frames_[stack].rule].bytes[byte]) rests.push_back(frames_[stack].below);
  }
  const State target = state_of(rests);
  return transitions_[state * Index{256} + byte] = target;
}

Automaton::State Automaton::state_of(const std::vector<Stack>& stacks) {
  if (const auto found = known_states_.find(stacks); found != known_states_.end()) return found->second;
  states_.push_back(unfold(stacks));
  transitions_.resize(states_.size() * 256, -1);
  return known_states_[stacks] = static_cast<State>(states_.size() - 1);
}

// The order follows from the grammar and the text alone, so what is given up does not depend on earlier texts.
Automaton::Ways Automaton::unfold(const std::vector<Stack>& rests) {
  using Node = Grammar::Node;
  Ways ways;
  std::unordered_set<Stack> seen;
  std::map<Rule, size_t> uses;
  std::vector<Stack> stacks;
  for (size_t i = 0, rests_taken = 0;; ++i) {
    if (i == stacks.size()) {
      if (rests_taken == rests.size() || i > max_work_for_a_state(grammar_)) break;
      stacks.push_back(rests[rests_taken++]);
    }
    const Stack stack = stacks[i];
    ways.matches = ways.matches || stack == kEmptyStack;
    if (stack == kEmptyStack || !seen.insert(stack).second) continue;
    const Frame frame = frames_[stack];
    const Node::Kind kind = grammar_[frame.rule].kind;
    ways.is_before_set |= kind == Node::kSet && frame.parts_done == 0;
    if (kind != Node::kByte) {
      expand(frame, stacks);
    } else if (++uses[frame.rule] <= max_ways_through_a_rule(grammar_)) {
      ways.stacks.push_back(stack);
      ways.is_in_set |= frame.is_in_set;
    }
  }
  return ways;
}

// Adds the stacks by which the frame goes on without a byte.
void Automaton::expand(Frame frame, std::vector<Stack>& stacks) {
  using Node = Grammar::Node;
  const Rule rule = frame.rule;
  const Index done = frame.parts_done;
  const Stack below = frame.below;
  const Node& node = grammar_[rule];
  const auto start = [&](Rule part, Stack then) {
    if (grammar_[part].is_possible) stacks.push_back(push({part, 0, then}));
  };
  if (node.kind == Node::kChoice) {
    for (const Rule part : node.parts) start(part, below);
  } else if (node.kind == Node::kRepeat) {
    if (done >= node.least) stacks.push_back(below);
    // Past the least count, an unbounded repeat stays in one state.
    const Index count = node.most == kUnbounded ? std::min(done + 1, node.least) : done + 1;
    if (done < node.most) start(node.parts[0], push({rule, count, below}));
  } else if (node.kind == Node::kText) {
    // `done` holds both the count of characters and how much of the marker they end in.
    const Index length = std::ssize(node.parts) / 3;
    const auto [count, seen_bytes] = std::div(done, length);
    if (count >= node.least) stacks.push_back(below);
    const Index next = (node.most == kUnbounded ? std::min<Index>(count + 1, node.least) : count + 1) * length;
    const std::array<Index, 3> seen_then = {seen_bytes + 1, 1, 0};
    for (int way = 0; way < 3 && count < node.most; ++way)
      start(node.parts[3 * seen_bytes + way], push({rule, next + seen_then[way], below}));
  } else if (node.kind == Node::kState) {
    if (node.least == 0) stacks.push_back(below);
    const Index count = node.most == kUnbounded ? 0 : done + 1;
    for (size_t edge = 0; edge < node.parts.size(); edge += 2) {
      const Rule target = node.parts[edge + 1];
      if (count + grammar_[target].least <= node.most) start(node.parts[edge], push({target, count, below}));
    }
  } else if (node.kind == Node::kSet && done == 0) {
    start(node.parts[0], push({rule, 1, below}));  // it stays on the stack, as a mark
  } else if (done == std::ssize(node.parts)) {
    stacks.push_back(below);
  } else {
    start(node.parts[done], done + 1 == std::ssize(node.parts) ? below : push({rule, done + 1, below}));
  }
}

}  // namespace tarn::grammar
