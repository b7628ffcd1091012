#include "models/grammar/pattern.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/strings.h"

namespace tarn::grammar {
namespace {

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

// What a class holds in every dialect, and what it holds in some.
struct Class {
  Characters surely;
  Characters perhaps;

  static Class of(char32_t first, char32_t last) { return {{{first, last}}, {{first, last}}}; }
  Class negated() const { return {all_but(perhaps), all_but(surely)}; }
  bool is_single() const { return perhaps.size() == 1 && perhaps[0].first == perhaps[0].second; }
};

Class shorthand(char letter) {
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

struct Lengths {
  Index shortest;
  Index longest;
};

Lengths lengths_of(const Pattern& pattern) {
  if (pattern.kind == Pattern::kCharacter) return {1, 1};
  Lengths all = {pattern.kind == Pattern::kChoice ? kUnbounded : 0, 0};
  for (const Pattern& part : pattern.parts) {
    const auto [shortest, longest] = lengths_of(part);
    if (pattern.kind == Pattern::kChoice) all = {std::min(all.shortest, shortest), std::max(all.longest, longest)};
    if (pattern.kind == Pattern::kSequence) all = {all.shortest + shortest, all.longest + longest};
    if (pattern.kind == Pattern::kRepeat) all = {pattern.least * shortest, pattern.most * longest};
  }
  return {std::min(all.shortest, kUnbounded), std::min(all.longest, kUnbounded)};
}

class Parser {
 public:
  explicit Parser(std::string_view source) : rest_(source) {}

  Pattern whole() {
    Pattern pattern = alternatives(0);
    if (!rest_.empty()) refuse("a ')' that closes nothing");
    return pattern;
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) { throw Error(fmt::format("{} is not supported", what)); }

  bool take(std::string_view text) {
    const bool is_there = rest_.starts_with(text);
    if (is_there) rest_.remove_prefix(text.size());
    return is_there;
  }

  char32_t take_character() {
    utf8proc_int32_t character = 0;
    const auto size =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest_.data()), std::ssize(rest_), &character);
    if (size <= 0) refuse("an unfinished pattern");
    rest_.remove_prefix(size);
    return character;
  }

  Index take_number(int base, size_t max_digits, Index fallback) {
    const std::string_view digits = rest_.substr(0, max_digits);
    std::uint32_t number = 0;
    const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    rest_.remove_prefix(end - digits.data());
    return failure == std::errc() ? number : fallback;
  }

  Pattern alternatives(int depth) {
    if (depth > 32) refuse("nesting this deep");
    Pattern choice = {Pattern::kChoice};
    do {
      std::vector<Pattern>& parts = choice.parts.emplace_back().parts;
      if (depth == 0 && !take("^")) parts.push_back(Pattern::any_text());
      const auto is_at_end = [&] { return rest_.empty() || rest_[0] == '|' || rest_[0] == ')'; };
      bool is_anchored = false;
      while (!is_at_end()) {
        is_anchored = depth == 0 && take("$");
        if (is_anchored && !is_at_end()) refuse("'$' within a pattern");
        if (!is_anchored) parts.push_back(repeated(atom(depth)));
      }
      if (depth == 0 && !is_anchored) parts.push_back(Pattern::any_text());
    } while (take("|"));
    return choice;
  }

  Pattern repeated(Pattern part) {
    Pattern repeat = {Pattern::kRepeat, {}, {}, 0, kUnbounded};
    if (take("+")) {
      repeat.least = 1;
    } else if (take("?")) {
      repeat.most = 1;
    } else if (take("{")) {
      repeat.least = take_number(10, 4, -1);
      repeat.most = take(",") ? take_number(10, 4, kUnbounded) : repeat.least;
      if (repeat.least < 0 || !take("}")) refuse("a '{' that is no count below 10000");
    } else if (!take("*")) {
      return part;
    }
    take("?");  // laziness changes which match is found, and not whether one is
    // A matcher would have to try every count at once.
    const bool is_counted = repeat.least > 1 || (repeat.most > 1 && repeat.most != kUnbounded);
    if (is_counted && lengths_of(part).shortest == 0) refuse("a count of something that may be empty");
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  Pattern atom(int depth) {
    if (take("(")) {
      const bool is_named = !rest_.starts_with("?<=") && !rest_.starts_with("?<!") && (take("?P<") || take("?<"));
      while (is_named && take_character() != '>') {
      }
      if (!take("?:") && rest_.starts_with('?')) refuse(fmt::format("'({:.2}'", rest_));
      Pattern group = alternatives(depth + 1);
      if (!take(")")) refuse("a '(' that is not closed");
      return group;
    }
    if (contains(std::string_view("^$*+?{"), rest_[0])) refuse(fmt::format("'{}' in this place", rest_[0]));
    if (take(".")) return {Pattern::kCharacter, {}, all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    return {Pattern::kCharacter, {}, (take("[") ? bracketed() : single()).surely};
  }

  Class bracketed() {
    const bool is_negated = take("^");
    if (rest_.starts_with(']')) refuse("']' at the start of a class");
    Class all;
    while (!take("]")) {
      Class part = single();
      if (part.is_single() && !rest_.starts_with("-]") && take("-")) {
        const Class last = single();
        if (!last.is_single() || last.surely < part.surely) refuse("a range that does not rise");
        part = Class::of(part.surely[0].first, last.surely[0].first);
      }
      all.surely.insert(all.surely.end(), part.surely.begin(), part.surely.end());
      all.perhaps.insert(all.perhaps.end(), part.perhaps.begin(), part.perhaps.end());
    }
    all = {united(all.surely, {}), united(all.perhaps, {})};
    return is_negated ? all.negated() : all;
  }

  Class single() {
    const bool is_escaped = take("\\");
    char32_t character = take_character();
    if (!is_escaped || character >= 0x80 || std::isalnum(static_cast<int>(character)) == 0)
      return Class::of(character, character);
    const auto letter = static_cast<char>(character);
    if (contains(std::string_view("dsw"), letter)) return shorthand(letter);
    if (contains(std::string_view("DSW"), letter)) return shorthand(static_cast<char>(letter - 'A' + 'a')).negated();
    const size_t control = std::string_view("tnvfr").find(letter);
    const Index code = letter == 'x' || letter == 'u' ? take_number(16, letter == 'x' ? 2 : 4, -1) : -1;
    if (control == std::string_view::npos && code < 0) refuse(fmt::format("'\\{}'", letter));
    character = code < 0 ? '\t' + control : code;
    return Class::of(character, character);
  }

  std::string_view rest_;
};

}  // namespace

Pattern Pattern::parse(std::string_view source) { return Parser(source).whole(); }

Pattern Pattern::any_text() { return {kRepeat, {{kCharacter, {}, {{0, kLastCharacter}}}}, {}, 0, kUnbounded}; }

bool Pattern::limit_length(Index shortest, Index longest) {
  const Lengths own = lengths_of(*this);
  if (own.shortest >= shortest && own.longest <= longest) return true;
  if (own.shortest > longest || own.longest < shortest) {
    *this = {kChoice};
    return true;
  }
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
