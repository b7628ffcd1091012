#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "models/grammar/finite_automaton.h"

namespace tarn::grammar {

// A set of texts, in a form that grammar rules can spell out.
struct Pattern {
  enum Kind { kCharacter, kSequence, kChoice, kRepeat, kAutomaton };

  Kind kind = kSequence;
  std::vector<Pattern> parts = {};
  Characters characters = {};
  Index least = 0;
  Index most = 0;  // repeats, or characters that the automaton takes
  std::shared_ptr<const FiniteAutomaton> automaton = {};

  static Pattern any_text();
  static Pattern no_text() { return {kChoice}; }

  // The texts in which every dialect finds a match, if it takes no automaton to tell them.
  static std::optional<Pattern> of(const Regex& regex);
  static Pattern of(FiniteAutomaton automaton, Index longest);

  bool is_empty() const;
  bool limits_only_length() const { return kind == kRepeat && parts[0].characters == Characters{{0, kLastCharacter}}; }
  bool may_have(char32_t character) const;

  // Keeps the texts with so many characters. Returns false if this pattern has no simple form for that.
  bool limit_length(Index shortest, Index longest);
};

}  // namespace tarn::grammar
