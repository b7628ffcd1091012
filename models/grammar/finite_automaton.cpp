#include "models/grammar/finite_automaton.h"

#include <algorithm>
#include <map>

#include "models/grammar/derivatives.h"

namespace tarn::grammar {
namespace {

constexpr size_t kMaxDfaStates = 4096;
constexpr size_t kMaxStepsPerDfa = 1 << 21;

// Characters that no class tells apart.
struct Symbol {
  Characters characters;
  char32_t as_previous;  // the same for symbols that no look-behind tells apart
};

// Each set of characters, and whether a look-behind uses it.
using CharacterSets = std::map<Characters, bool>;

void collect_sets(const Regex& regex, CharacterSets& sets) {
  for (const Characters* set : {&regex.characters.surely, &regex.characters.perhaps})
    sets[*set] |= regex.kind == Regex::kBehind;
  for (const Regex& part : regex.parts) collect_sets(part, sets);
}

std::vector<Symbol> alphabet_of(CharacterSets sets, CompileBudget& budget) {
  const Characters surrogates = {{0xD800, 0xDFFF}};
  sets.insert({{surrogates, false}, {{{'\n', '\n'}}, false}});
  std::vector<char32_t> cuts = {0, kLastCharacter + 1};
  for (const auto& entry : sets) {
    for (const auto& [first, last] : entry.first) cuts.insert(cuts.end(), {first, last + 1});
  }
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  budget.spend_steps(cuts.size() * sets.size());

  std::vector<Symbol> alphabet;
  std::map<std::vector<bool>, size_t> symbols;
  std::map<std::vector<bool>, char32_t> previous;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    if (has_character(surrogates, cuts[i])) continue;
    std::vector<bool> in_sets;
    std::vector<bool> in_look_behinds;
    for (const auto& [set, is_behind] : sets) {
      in_sets.push_back(has_character(set, cuts[i]));
      if (is_behind) in_look_behinds.push_back(in_sets.back());
    }
    const auto [symbol, is_new] = symbols.try_emplace(in_sets, alphabet.size());
    if (is_new) alphabet.push_back({{}, previous.try_emplace(in_look_behinds, cuts[i]).first->second});
    alphabet[symbol->second].characters.emplace_back(cuts[i], cuts[i + 1] - 1);
  }
  return alphabet;
}

// Breadth first, so that it is the long texts that a partial automaton lacks.
FiniteAutomaton explore(Derivatives& terms, Derivatives::Term start, const std::vector<Symbol>& alphabet,
                        CompileBudget& budget) {
  using Position = std::pair<Derivatives::Term, char32_t>;  // with the previous character
  std::vector<Position> positions = {{start, Derivatives::kEdge}};
  std::map<Position, Index> numbers = {{positions[0], 0}};
  FiniteAutomaton automaton;
  for (size_t i = 0; i < positions.size(); ++i) {
    const auto [term, previous] = positions[i];
    const bool may_end = terms.derivative(term, previous, Derivatives::kEdge) == Derivatives::kAnyText;
    automaton.states.push_back({{}, may_end ? 0 : kUnbounded});
    std::map<Index, Characters> edges;
    for (const Symbol& symbol : alphabet) {
      automaton.is_partial |= positions.size() == kMaxDfaStates || terms.steps() > kMaxStepsPerDfa;
      if (automaton.is_partial) break;
      const Position next = {terms.derivative(term, previous, symbol.characters[0].first), symbol.as_previous};
      if (next.first == Derivatives::kNoText) continue;
      const auto [number, is_new] = numbers.try_emplace(next, positions.size());
      if (is_new) positions.push_back(next);
      budget.spend_steps(4 * symbol.characters.size());  // which also bounds their memory
      Characters& characters = edges[number->second];
      characters.insert(characters.end(), symbol.characters.begin(), symbol.characters.end());
    }
    for (const auto& [target, characters] : edges)
      automaton.states.back().edges.push_back({united(characters, {}), target});
  }
  return automaton;
}

}  // namespace

FiniteAutomaton FiniteAutomaton::of(std::span<const Regex> wanted, std::span<const Regex> unwanted,
                                    CompileBudget& budget) {
  Derivatives terms(budget);
  Derivatives::Term start = Derivatives::kAnyText;
  CharacterSets sets;
  for (const Regex& regex : wanted) {
    // Within a complement, the unions of one expression are not multiplied out with those of the others.
    start = terms.both(start, terms.complement(terms.complement(terms.search(regex, /*in_every_dialect=*/true))));
    collect_sets(regex, sets);
  }
  for (const Regex& regex : unwanted) {
    start = terms.both(start, terms.complement(terms.search(regex, /*in_every_dialect=*/false)));
    collect_sets(regex, sets);
  }
  FiniteAutomaton automaton = explore(terms, start, alphabet_of(std::move(sets), budget), budget);
  automaton.trim();
  return automaton;
}

void FiniteAutomaton::trim() {
  std::vector<std::vector<Index>> sources(states.size());
  std::vector<Index> reached;
  for (Index i = 0; i < std::ssize(states); ++i) {
    std::erase_if(states[i].edges, [](const Edge& edge) { return edge.characters.empty(); });
    for (const Edge& edge : states[i].edges) sources[edge.target].push_back(i);
    if (states[i].distance == 0) reached.push_back(i);
    if (states[i].distance != 0) states[i].distance = kUnbounded;
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Index source : sources[reached[i]]) {
      if (states[source].distance != kUnbounded) continue;
      states[source].distance = states[reached[i]].distance + 1;
      reached.push_back(source);
    }
  }
  if (states.empty() || states[0].distance == kUnbounded) return states.clear();

  std::ranges::sort(reached);
  std::vector<Index> numbers(states.size(), -1);
  for (Index i = 0; i < std::ssize(reached); ++i) numbers[reached[i]] = i;
  std::erase_if(states, [](const State& state) { return state.distance == kUnbounded; });
  for (State& state : states) {
    for (Edge& edge : state.edges) edge.target = numbers[edge.target];
    std::erase_if(state.edges, [](const Edge& edge) { return edge.target < 0; });
  }
}

}  // namespace tarn::grammar
