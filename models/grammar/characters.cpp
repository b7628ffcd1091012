#include "models/grammar/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>

namespace tarn::grammar {
namespace {

std::map<std::string_view, Characters> unicode_categories() {
  std::map<std::string_view, Characters> categories;
  for (int first = 0, next = 1; first <= int{kLastCharacter}; ++next) {
    if (next <= int{kLastCharacter} && utf8proc_category(next) == utf8proc_category(first)) continue;
    categories[utf8proc_category_string(first)].emplace_back(first, next - 1);
    first = next;
  }
  return categories;
}

Characters with_other_case(const Characters& characters) {
  Characters others;
  for (char32_t upper = 'A', lower = 'a'; upper <= 'Z'; ++upper, ++lower) {
    if (has_character(characters, upper)) others.emplace_back(lower, lower);
    if (has_character(characters, lower)) others.emplace_back(upper, upper);
  }
  return united(others, characters);
}

}  // namespace

Characters united(Characters a, const Characters& b) {
  a.insert(a.end(), b.begin(), b.end());
  std::ranges::sort(a);
  Characters result;
  for (const auto& [first, last] : a) {
    if (result.empty() || first > result.back().second + 1) result.emplace_back(first, last);
    result.back().second = std::max(result.back().second, last);
  }
  return result;
}

Characters all_but(const Characters& characters) {
  Characters result;
  char32_t next = 0;
  for (const auto& [first, last] : characters) {
    if (first > next) result.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCharacter) result.emplace_back(next, kLastCharacter);
  return result;
}

bool has_character(const Characters& characters, char32_t character) {
  const auto range = std::ranges::lower_bound(characters, character, {}, &Characters::value_type::second);
  return range != characters.end() && range->first <= character;
}

CharacterClass CharacterClass::shorthand(char letter) {
  if (letter == 's') {
    const Characters spaces = {{'\t', '\r'}, {' ', ' '}};
    const Characters others = {{0x1C, 0x1F},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
                               {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                               {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    return {spaces, united(spaces, others)};
  }
  const Characters ascii =
      letter == 'd' ? Characters{{'0', '9'}} : Characters{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {ascii, united(ascii, {{0x80, kLastCharacter}})};
}

std::optional<CharacterClass> CharacterClass::category(std::string_view name) {
  static const std::map<std::string_view, Characters> categories = unicode_categories();
  Characters members;
  for (const auto& [category, characters] : categories) {
    if (!name.empty() && category.starts_with(name) && category != "Cn") members = united(members, characters);
  }
  if (members.empty()) return {};
  return CharacterClass{members, united(members, categories.at("Cn"))};  // a later Unicode may assign these
}

// Beyond ASCII, dialects differ on which letters are cases of each other. The Kelvin sign may even be one of k.
CharacterClass CharacterClass::in_either_case() const {
  const bool is_ascii = perhaps.empty() || perhaps.back().second < 0x80;
  const Characters more = is_ascii ? Characters{{0x130, 0x131}, {0x17F, 0x17F}, {0x212A, 0x212A}}
                                   : Characters{{'i', 'i'}, {'k', 'k'}, {'s', 's'}, {0x80, kLastCharacter}};
  return {with_other_case(surely), with_other_case(united(more, perhaps))};
}

}  // namespace tarn::grammar
