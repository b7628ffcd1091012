#include "models/grammar/stacks.h"

#include <array>
#include <cstdlib>
#include <utility>

namespace tarn::grammar {
namespace {

// Alternatives that begin alike and recur can double the ways through a rule with each level. Giving up the later ones
// narrows what may be written, but never makes it invalid. A wide choice loses none, as each alternative has rules of
// its own.
size_t max_ways_through_a_rule(const Grammar& grammar) { return 64 + grammar.size() / 4; }
size_t max_work_for_a_state(const Grammar& grammar) { return 32768 + 4 * grammar.size(); }

}  // namespace

Stacks::Stacks(Grammar grammar) : grammar_(std::move(grammar)), uses_(grammar_.size()) {
  for (Rule rule = 0; rule < std::ssize(grammar_); ++rule) has_sets_ |= grammar_[rule].kind == Grammar::Node::kSet;
}

size_t Stacks::bytes() const {
  constexpr size_t kPerEntry = 128;  // with what it has on the heap
  return (grammar_.size() + entries_.size()) * kPerEntry;
}

// The order follows from the grammar and the text alone, so what is given up does not depend on earlier texts.
Stacks::Closure Stacks::closure(const std::vector<Stack>& rests) {
  using Node = Grammar::Node;
  ++epoch_;
  Closure result;
  std::vector<Stack> stacks;
  for (size_t i = 0, rests_taken = 0;; ++i) {
    if (i == stacks.size()) {
      if (rests_taken == rests.size() || i > max_work_for_a_state(grammar_)) break;
      stacks.push_back(rests[rests_taken++]);
    }
    const Stack stack = stacks[i];
    result.matches = result.matches || stack == kEmpty;
    if (stack == kEmpty || std::exchange(entries_[stack].last_epoch, epoch_) == epoch_) continue;
    const Frame frame = entries_[stack].frame;
    const Node::Kind kind = grammar_[frame.rule].kind;
    result.is_before_set |= kind == Node::kSet && frame.parts_done == 0;
    if (kind != Node::kByte) {
      for (const Stack successor : successors_of(stack)) stacks.push_back(successor);
    } else if (count_use(frame.rule) <= max_ways_through_a_rule(grammar_)) {
      result.stacks.push_back(stack);
      result.is_in_set |= entries_[stack].is_in_set;
    }
  }
  return result;
}

Stacks::Stack Stacks::push(Frame frame) {
  const auto place = known_frames_.lower_bound(frame);
  if (place != known_frames_.end() && !(frame < place->first)) return place->second;
  const bool is_in_set =
      grammar_[frame.rule].kind == Grammar::Node::kSet || (frame.below != kEmpty && entries_[frame.below].is_in_set);
  entries_.push_back({frame, is_in_set});  // first, so that other requests can go on if memory runs out here
  return known_frames_.emplace_hint(place, frame, entries_.size() - 1)->second;
}

// Returns the uses in this closure, with the new one.
size_t Stacks::count_use(Rule rule) {
  RuleUses& uses = uses_[rule];
  if (uses.epoch != epoch_) uses = {epoch_, 0};
  return ++uses.count;
}

// Many states share a stack, so it is expanded only once. The result lasts until the next call.
std::span<const Stacks::Stack> Stacks::successors_of(Stack stack) {
  if (entries_[stack].first_successor < 0) {
    const Index first = std::ssize(successors_);
    expand(entries_[stack].frame, successors_);
    entries_[stack].first_successor = first;
    entries_[stack].num_successors = static_cast<std::int32_t>(std::ssize(successors_) - first);
  }
  return std::span(successors_).subspan(entries_[stack].first_successor, entries_[stack].num_successors);
}

// Adds the stacks by which the frame goes on without a byte.
void Stacks::expand(Frame frame, std::vector<Stack>& stacks) {
  using Node = Grammar::Node;
  const Rule rule = frame.rule;
  const Index done = frame.parts_done;
  const Stack below = frame.below;
  const Node& node = grammar_[rule];
  const auto start = [&](Rule part, Stack then) {
    if (grammar_[part].is_possible) stacks.push_back(push({part, then, 0}));
  };
  if (node.kind == Node::kChoice) {
    for (const Rule part : node.parts) start(part, below);
  } else if (node.kind == Node::kRepeat) {
    if (done >= node.least) stacks.push_back(below);
    // Past the least count, an unbounded repeat stays in one state.
    const Index count = node.most == kUnbounded ? std::min(done + 1, node.least) : done + 1;
    if (done < node.most) start(node.parts[0], push({rule, below, count}));
  } else if (node.kind == Node::kText) {
    // `done` holds both the count of characters and how much of the marker they end in.
    const Index length = std::ssize(node.parts) / 3;
    const auto [count, seen_bytes] = std::div(done, length);
    if (count >= node.least) stacks.push_back(below);
    const Index next = (node.most == kUnbounded ? std::min<Index>(count + 1, node.least) : count + 1) * length;
    const std::array<Index, 3> seen_then = {seen_bytes + 1, 1, 0};
    for (int way = 0; way < 3 && count < node.most; ++way)
      start(node.parts[3 * seen_bytes + way], push({rule, below, next + seen_then[way]}));
  } else if (node.kind == Node::kState) {
    if (node.least == 0) stacks.push_back(below);
    const Index count = node.most == kUnbounded ? 0 : done + 1;
    for (size_t edge = 0; edge < node.parts.size(); edge += 2) {
      const Rule target = node.parts[edge + 1];
      if (count + grammar_[target].least <= node.most) start(node.parts[edge], push({target, below, count}));
    }
  } else if (node.kind == Node::kSet && done == 0) {
    start(node.parts[0], push({rule, below, 1}));  // it stays on the stack, as a mark
  } else if (done == std::ssize(node.parts)) {
    stacks.push_back(below);
  } else {
    start(node.parts[done], done + 1 == std::ssize(node.parts) ? below : push({rule, below, done + 1}));
  }
}

}  // namespace tarn::grammar
