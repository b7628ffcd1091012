#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace tarn::grammar {

// Ranges of code points, each with its first and last, in order and apart.
using Characters = std::vector<std::pair<char32_t, char32_t>>;

inline constexpr char32_t kLastCharacter = 0x10FFFF;

// The ranges that it is given may overlap, and be in any order.
Characters united(Characters a, const Characters& b);
Characters all_but(const Characters& characters);
bool has_character(const Characters& characters, char32_t character);

// A character class of a regular expression. Dialects (ECMA-262, Python's re) disagree on classes such as \w, so it has
// an under-approximation, which matches in all of them, and an over-approximation, which matches in some.
struct CharacterClass {
  Characters surely = {};
  Characters perhaps = {};

  static CharacterClass of(char32_t first, char32_t last) { return {{{first, last}}, {{first, last}}}; }
  // \d, \s or \w, by its letter.
  static CharacterClass shorthand(char letter);
  // A general category of Unicode, such as L or Lu.
  static std::optional<CharacterClass> category(std::string_view name);

  CharacterClass negated() const { return {all_but(perhaps), all_but(surely)}; }
  CharacterClass in_either_case() const;
  bool has(char32_t character, bool is_sure) const { return has_character(is_sure ? surely : perhaps, character); }
  bool is_single() const { return surely.size() == 1 && surely[0].first == surely[0].second; }
};

}  // namespace tarn::grammar
