#include "models/grammar/pattern.h"

#include <algorithm>
#include <span>

namespace tarn::grammar {
namespace {

struct Lengths {
  Index shortest;
  Index longest;
};

Lengths lengths_of(const Pattern& pattern) {
  if (pattern.kind == Pattern::kCharacter) return {1, 1};
  if (pattern.kind == Pattern::kAutomaton) return {pattern.automaton->states[0].distance, pattern.most};
  Lengths all = {pattern.kind == Pattern::kChoice ? kUnbounded : 0, 0};
  for (const Pattern& part : pattern.parts) {
    const auto [shortest, longest] = lengths_of(part);
    if (pattern.kind == Pattern::kChoice) all = {std::min(all.shortest, shortest), std::max(all.longest, longest)};
    if (pattern.kind == Pattern::kSequence) all = {all.shortest + shortest, all.longest + longest};
    if (pattern.kind == Pattern::kRepeat) all = {pattern.least * shortest, pattern.most * longest};
  }
  return {std::min(all.shortest, kUnbounded), std::min(all.longest, kUnbounded)};
}

// Returns false at an assertion, and at a count of something that may be empty, for which a matcher would have to try
// every count at once.
bool add_patterns(std::span<const Regex> regexes, std::vector<Pattern>& patterns) {
  for (const Regex& regex : regexes) {
    Pattern pattern = {Pattern::kCharacter, {}, regex.characters.surely, regex.least, regex.most};
    switch (regex.kind) {
      case Regex::kCharacter: break;
      case Regex::kSequence: pattern.kind = Pattern::kSequence; break;
      case Regex::kChoice: pattern.kind = Pattern::kChoice; break;
      case Regex::kRepeat: pattern.kind = Pattern::kRepeat; break;
      default: return false;
    }
    if (!add_patterns(regex.parts, pattern.parts)) return false;
    const bool is_counted = regex.least > 1 || (regex.most > 1 && regex.most != kUnbounded);
    if (is_counted && lengths_of(pattern.parts[0]).shortest == 0) return false;
    patterns.push_back(std::move(pattern));
  }
  return true;
}

}  // namespace

Pattern Pattern::any_text() { return {kRepeat, {{kCharacter, {}, {{0, kLastCharacter}}}}, {}, 0, kUnbounded}; }

std::optional<Pattern> Pattern::of(const Regex& regex) {
  if (regex.kind != Regex::kChoice) return {};
  Pattern choice = {kChoice};
  for (const Regex& branch : regex.parts) {
    std::span<const Regex> rest = branch.parts;
    const bool has_start = !rest.empty() && rest.front().kind == Regex::kStart;
    const bool has_end = !rest.empty() && rest.back().kind == Regex::kEnd;
    if (has_start) rest = rest.subspan(1);
    if (has_end) rest = rest.first(rest.size() - 1);
    std::vector<Pattern>& parts = choice.parts.emplace_back().parts;
    if (!has_start) parts.push_back(any_text());
    if (!add_patterns(rest, parts)) return {};
    if (!has_end) parts.push_back(any_text());
  }
  return choice;
}

Pattern Pattern::of(FiniteAutomaton automaton, Index longest) {
  if (automaton.states.empty() || automaton.states[0].distance > longest) return no_text();
  return {kAutomaton, {}, {}, 0, longest, std::make_shared<FiniteAutomaton>(std::move(automaton))};
}

bool Pattern::is_empty() const {
  switch (kind) {
    case kCharacter: return characters.empty();
    case kSequence: return std::ranges::any_of(parts, &Pattern::is_empty);
    case kChoice: return std::ranges::all_of(parts, &Pattern::is_empty);
    case kRepeat: return least > most || (least > 0 && parts[0].is_empty());
    default: return false;
  }
}

bool Pattern::may_have(char32_t character) const {
  const auto on_edge = [&](const FiniteAutomaton::Edge& edge) { return has_character(edge.characters, character); };
  const auto in_state = [&](const FiniteAutomaton::State& state) { return std::ranges::any_of(state.edges, on_edge); };
  if (kind == kAutomaton) return std::ranges::any_of(automaton->states, in_state);
  return has_character(characters, character) ||
         std::ranges::any_of(parts, [&](const Pattern& part) { return part.may_have(character); });
}

bool Pattern::limit_length(Index shortest, Index longest) {
  const Lengths own = lengths_of(*this);
  if (own.shortest >= shortest && own.longest <= longest) return true;
  if (own.shortest > longest || own.longest < shortest) {
    *this = no_text();
    return true;
  }
  if (kind == kAutomaton) return false;
  if (kind == kChoice)
    return std::ranges::all_of(parts, [&](Pattern& part) { return part.limit_length(shortest, longest); });
  const auto varies = [](const Pattern& part) { return lengths_of(part).shortest != lengths_of(part).longest; };
  if (kind == kRepeat) {
    const Index each = lengths_of(parts[0]).shortest;
    if (varies(parts[0])) return false;
    least = std::max(least, ceil_div(shortest, each));
    if (longest != kUnbounded) most = std::min(most, longest / each);
    return true;
  }
  if (std::ranges::count_if(parts, varies) > 1) return false;
  Pattern& varying = *std::ranges::find_if(parts, varies);
  const Index fixed = own.shortest - lengths_of(varying).shortest;
  return varying.limit_length(std::max<Index>(shortest - fixed, 0), longest == kUnbounded ? longest : longest - fixed);
}

}  // namespace tarn::grammar
