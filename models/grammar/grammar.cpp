#include "models/grammar/grammar.h"

#include <algorithm>
#include <span>
#include <utility>

#include "models/grammar/limits.h"

namespace tarn::grammar {

Rule Grammar::byte_between(int first, int last) {
  std::bitset<256> bytes;
  for (int byte = first; byte <= last; ++byte) bytes.set(byte);
  return byte_in(bytes);
}

Rule Grammar::one_of(std::string_view bytes) {
  std::bitset<256> set;
  for (const unsigned char byte : bytes) set.set(byte);
  return byte_in(set);
}

Rule Grammar::literal(std::string_view text) {
  std::vector<Rule> bytes;
  for (const unsigned char byte : text) bytes.push_back(byte_between(byte, byte));
  return sequence(std::move(bytes));
}

Rule Grammar::up_to(std::string_view marker) {
  // What remains once so many bytes of the marker have been seen.
  std::vector<Rule> rest(marker.size());
  std::ranges::generate(rest, [&] { return impossible(); });
  rest.push_back(empty());
  for (size_t seen = 0; seen < marker.size(); ++seen) {
    const auto next = static_cast<unsigned char>(marker[seen]);
    const auto first = static_cast<unsigned char>(marker[0]);
    add_alternative(rest[seen], sequence({byte_between(next, next), rest[seen + 1]}));
    if (seen > 0) add_alternative(rest[seen], sequence({byte_between(first, first), rest[1]}));
    add_alternative(rest[seen], sequence({byte_in(std::bitset<256>().set().reset(next).reset(first)), rest[0]}));
  }
  return rest[0];
}

Rule Grammar::text_without(std::string_view marker, Rule beyond_ascii, Index least, Index most) {
  const std::bitset<256> ascii = std::bitset<256>().set() >> 128;
  std::vector<Rule> parts;
  for (size_t seen = 0; seen < marker.size(); ++seen) {
    parts.push_back(seen + 1 < marker.size() ? one_of(marker.substr(seen, 1)) : impossible());
    parts.push_back(seen > 0 ? one_of(marker.substr(0, 1)) : impossible());
    parts.push_back(choice({byte_in(std::bitset(ascii).reset(marker[seen]).reset(marker[0])), beyond_ascii}));
  }
  return add({Node::kText, std::move(parts), {}, least, most});
}

void Grammar::mark_possible(Rule first) {
  const auto possible = [&](Rule rule) { return nodes_[rule].is_possible; };
  const auto can_match = [&](const Node& node) {
    switch (node.kind) {
      case Node::kByte: return node.bytes.any();
      case Node::kSequence: return std::ranges::all_of(node.parts, possible);
      case Node::kChoice: return std::ranges::any_of(node.parts, possible);
      case Node::kState: return node.least <= node.most;
      case Node::kSet: return possible(node.parts[0]);
      default: return node.least <= node.most && (node.least == 0 || possible(node.parts[0]));
    }
  };
  int passes = 0;  // one for each level of references
  for (bool changed = true; std::exchange(changed, false);) {
    if (++passes > kMaxPasses) throw too_deep();
    for (Node& node : std::span(nodes_).subspan(first)) {
      if (!node.is_possible && can_match(node)) changed = node.is_possible = true;
    }
  }
}

Rule Grammar::add(Node node) {
  if (nodes_.size() == kMaxNodes) throw too_large();
  nodes_.push_back(std::move(node));
  return static_cast<Rule>(nodes_.size() - 1);
}

}  // namespace tarn::grammar
