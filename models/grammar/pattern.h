#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "models/grammar/grammar.h"

namespace tarn::grammar {

// Ranges of code points, each with its first and last, in order and apart.
using Characters = std::vector<std::pair<char32_t, char32_t>>;

inline constexpr char32_t kLastCharacter = 0x10FFFF;

// A regular expression, as the whole texts in which it finds a match. Where dialects differ, as on whether \w takes
// letters beyond ASCII, it has the texts on which they agree.
struct Pattern {
  enum Kind { kCharacter, kSequence, kChoice, kRepeat };

  Kind kind = kSequence;
  std::vector<Pattern> parts = {};
  Characters characters = {};
  Index least = 0;
  Index most = 0;

  // Throws for look-around, back-references, flags and the like, by name.
  static Pattern parse(std::string_view source);
  static Pattern any_text();

  bool limits_only_length() const { return kind == kRepeat && parts[0].characters == Characters{{0, kLastCharacter}}; }

  // Keeps the texts with so many characters. Returns false if this pattern has no simple form for that.
  bool limit_length(Index shortest, Index longest);
};

}  // namespace tarn::grammar
