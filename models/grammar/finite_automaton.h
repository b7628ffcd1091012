#pragma once

#include <span>
#include <vector>

#include "models/grammar/regex.h"

namespace tarn::grammar {

// A deterministic automaton over characters. It begins in its first state, and has none if it takes no text.
struct FiniteAutomaton {
  struct Edge {
    Characters characters;
    Index target;
  };

  struct State {
    std::vector<Edge> edges;
    Index distance;  // the fewest characters after which the text may end
  };

  std::vector<State> states;
  bool is_partial = false;  // it would have grown too large, and lacks the states that only longer texts reach

  // The texts in which every dialect finds a match of each of `wanted`, and none finds one of any of `unwanted`.
  static FiniteAutomaton of(std::span<const Regex> wanted, std::span<const Regex> unwanted, CompileBudget& budget);

  // Sets the distances that are not 0, and removes the states from which no end can be reached.
  void trim();
};

}  // namespace tarn::grammar
