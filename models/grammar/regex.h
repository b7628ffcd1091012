#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/grammar/characters.h"
#include "models/grammar/grammar.h"
#include "models/grammar/limits.h"

namespace tarn::grammar {

// The syntax tree of a regular expression, as ECMA-262 and Python write them.
struct Regex {
  enum Kind { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd, kAhead, kNotAhead, kBehind };

  Kind kind = kSequence;
  std::vector<Regex> parts = {};
  CharacterClass characters = {};  // of kCharacter, and of kBehind, which looks at one character
  Index least = 0;
  Index most = 0;

  // Throws for back-references and the like, by name.
  static Regex parse(std::string_view source, CompileBudget& budget);

  // These find a match in just these texts, and in those of at least this length.
  static Regex literals(const std::vector<std::string>& texts, CompileBudget& budget);
  static Regex at_least(Index length);

  // Whether it is plain that a match begins where the text does.
  bool is_anchored() const;
};

}  // namespace tarn::grammar
