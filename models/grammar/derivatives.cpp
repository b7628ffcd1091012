#include "models/grammar/derivatives.h"

#include <algorithm>

namespace tarn::grammar {

Derivatives::Derivatives(CompileBudget& budget) : budget_(budget) {
  add({Node::kUnion});
  add({Node::kIntersection});
}

Derivatives::Term Derivatives::search(const Regex& regex, bool in_every_dialect) {
  return add({Node::kSearch, {}, &regex, in_every_dialect});
}

Derivatives::Term Derivatives::both(Term a, Term b) {
  if (a == kNoText || b == kAnyText) return a;
  if (b == kNoText || a == kAnyText) return b;
  std::vector<Term> pairs;
  for (const Term left : operands(a, Node::kUnion)) {
    for (const Term right : operands(b, Node::kUnion)) pairs.push_back(joined(Node::kIntersection, {left, right}));
  }
  return joined(Node::kUnion, pairs);
}

Derivatives::Term Derivatives::complement(Term term) {
  if (term == kNoText) return kAnyText;
  return term == kAnyText ? kNoText : add({Node::kComplement, {term}});
}

Derivatives::Term Derivatives::derivative(Term term, char32_t previous, char32_t next) {
  if (term == kNoText || term == kAnyText) return term;
  spend(1);
  const std::tuple key = {term, previous, next};
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const Term result = derive(*nodes_[term], {previous, next});
  if (known_.size() == kMaxMemoized) known_.clear();
  return known_[key] = result;
}

void Derivatives::spend(size_t steps) {
  steps_ += steps;
  budget_.spend_steps(steps);
}

Derivatives::Term Derivatives::add(Node node) {
  spend(1 + node.parts.size() / 8);
  const auto [entry, is_new] = terms_.try_emplace(std::move(node), nodes_.size());
  if (is_new) {
    budget_.spend(sizeof(Node));
    nodes_.push_back(&entry->first);
  }
  return entry->second;
}

std::vector<Derivatives::Term> Derivatives::operands(Term term, Node::Kind kind) const {
  return nodes_[term]->kind == kind ? nodes_[term]->parts : std::vector{term};
}

Derivatives::Term Derivatives::joined(Node::Kind kind, const std::vector<Term>& terms) {
  std::vector<Term> parts;
  for (const Term term : terms) {
    if (kind == Node::kUnion && term == kAnyText) return kAnyText;
    const Node& node = *nodes_[term];
    if (node.kind == kind) parts.insert(parts.end(), node.parts.begin(), node.parts.end());
    if (node.kind != kind) parts.push_back(term);
  }
  if (parts.empty()) return kind == Node::kUnion ? kNoText : kAnyText;
  spend(parts.size() / 8);
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return parts.size() == 1 ? parts[0] : add({kind, std::move(parts)});
}

Derivatives::Node Derivatives::match(const Regex& regex, bool is_sure, Term then) {
  return {Node::kMatch, {then}, &regex, is_sure, regex.least, regex.most};
}

// Of a sequence or a repeat that has begun.
Derivatives::Term Derivatives::remainder(Node match) {
  const bool is_done =
      match.regex->kind == Regex::kRepeat ? match.most == 0 : match.least == std::ssize(match.regex->parts);
  return is_done ? match.parts[0] : add(std::move(match));
}

Derivatives::Term Derivatives::derive(const Node& node, Between at) {
  const auto derived = [&](Term term) { return derivative(term, at.previous, at.next); };
  switch (node.kind) {
    case Node::kUnion: {
      std::vector<Term> parts(node.parts.size());
      std::ranges::transform(node.parts, parts.begin(), derived);
      return joined(Node::kUnion, parts);
    }
    case Node::kIntersection: {
      Term all = kAnyText;
      for (size_t i = 0; i < node.parts.size() && all != kNoText; ++i) all = both(all, derived(node.parts[i]));
      return all;
    }
    case Node::kComplement: return complement(derived(node.parts[0]));
    case Node::kSearch: {
      const Term here = derived(add(match(*node.regex, node.is_sure)));
      const bool may_begin_later = at.next != kEdge && !node.regex->is_anchored();
      return joined(Node::kUnion, {here, may_begin_later ? add(node) : kNoText});
    }
    case Node::kMatch: {
      const Term condition = if_empty(node, at);
      const Term skipped = condition == kNoText ? kNoText : both(condition, derived(node.parts[0]));
      return joined(Node::kUnion, {skipped, if_not_empty(node, at)});
    }
    default: return at.next == kEdge ? kAnyText : kNoText;
  }
}

// What must follow the next character, for the expression to match the empty text before it.
Derivatives::Term Derivatives::if_empty(const Node& node, Between at) {
  spend(1);
  const Regex& regex = *node.regex;
  const auto of_part = [&](const Regex& part) { return if_empty(match(part, node.is_sure), at); };
  const auto ahead = [&](bool is_sure) {
    return derivative(add(match(regex.parts[0], is_sure)), at.previous, at.next);
  };
  switch (regex.kind) {
    case Regex::kSequence: {
      Term all = kAnyText;
      for (size_t i = node.least; i < regex.parts.size() && all != kNoText; ++i)
        all = both(all, of_part(regex.parts[i]));
      return all;
    }
    case Regex::kChoice: {
      std::vector<Term> parts(regex.parts.size());
      std::ranges::transform(regex.parts, parts.begin(), of_part);
      return joined(Node::kUnion, parts);
    }
    case Regex::kRepeat: return node.least == 0 ? kAnyText : of_part(regex.parts[0]);
    case Regex::kStart: return at.previous == kEdge ? kAnyText : kNoText;
    case Regex::kEnd:
      if (at.next == '\n' && !node.is_sure) return add({Node::kNothingMore});  // Python's matches before a last newline
      return at.next == kEdge ? kAnyText : kNoText;
    // Within a complement, a union is not multiplied out with what follows.
    case Regex::kAhead: return complement(complement(ahead(node.is_sure)));
    case Regex::kNotAhead: return complement(ahead(!node.is_sure));
    case Regex::kBehind: return regex.characters.has(at.previous, node.is_sure) ? kAnyText : kNoText;
    default: return kNoText;
  }
}

// The derivative by the matches that take the next character.
Derivatives::Term Derivatives::if_not_empty(const Node& node, Between at) {
  spend(1);
  const Regex& regex = *node.regex;
  if (regex.kind == Regex::kCharacter) return regex.characters.has(at.next, node.is_sure) ? node.parts[0] : kNoText;
  const auto of_part = [&](const Regex& part, Term then) { return if_not_empty(match(part, node.is_sure, then), at); };
  std::vector<Term> ways;
  Node rest = node;
  if (regex.kind == Regex::kChoice) {
    for (const Regex& part : regex.parts) ways.push_back(of_part(part, node.parts[0]));
  } else if (regex.kind == Regex::kSequence) {
    for (Term skipped = kAnyText; rest.least < std::ssize(regex.parts) && skipped != kNoText;) {
      const Regex& part = regex.parts[rest.least++];
      ways.push_back(both(skipped, of_part(part, remainder(rest))));
      skipped = both(skipped, if_empty(match(part, node.is_sure), at));
    }
  } else if (regex.kind == Regex::kRepeat && node.most > 0) {
    // Where the part may be empty, it can make up the least count here.
    const Term skipped = node.least > 1 ? if_empty(match(regex.parts[0], node.is_sure), at) : kNoText;
    rest.least = std::max<Index>(node.least - 1, 0);
    if (node.most != kUnbounded) --rest.most;
    if (skipped != kAnyText) ways.push_back(of_part(regex.parts[0], remainder(rest)));
    rest.least = 0;
    if (skipped != kNoText) ways.push_back(both(skipped, of_part(regex.parts[0], remainder(rest))));
  }
  return joined(Node::kUnion, ways);
}

}  // namespace tarn::grammar
