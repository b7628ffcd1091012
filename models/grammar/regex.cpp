#include "models/grammar/regex.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::grammar {
namespace {

constexpr int kMaxGroupDepth = 32;
constexpr size_t kMaxCountDigits = 9;

Regex one_character(CharacterClass characters, CompileBudget& budget) {
  budget.spend(sizeof(Regex) + (characters.surely.size() + characters.perhaps.size()) * sizeof(characters.surely[0]));
  return {Regex::kCharacter, {}, std::move(characters)};
}

bool has_surrogate(const Characters& characters) {
  return std::ranges::any_of(characters, [](auto range) { return range.first <= 0xDFFF && range.second >= 0xD800; });
}

// A list in braces would copy the part.
Regex around(Regex::Kind kind, Regex part) {
  Regex whole = {kind};
  whole.parts.push_back(std::move(part));
  return whole;
}

Regex word_boundary() {
  const Regex word = {Regex::kCharacter, {}, CharacterClass::shorthand('w')};
  const Regex after_word = {Regex::kBehind, {}, word.characters};
  return {Regex::kChoice,
          {{Regex::kSequence, {after_word, around(Regex::kNotAhead, word)}},
           {Regex::kSequence, {around(Regex::kNotAhead, after_word), around(Regex::kAhead, word)}}}};
}

class RegexParser {
 public:
  RegexParser(std::string_view source, CompileBudget& budget) : rest_(source), budget_(budget) {}

  Regex whole() {
    ignores_case_ = take("(?i)");
    Regex regex = alternatives(0);
    if (!rest_.empty()) refuse("a ')' that closes nothing");
    return regex;
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) { throw Error(fmt::format("{} is not supported", what)); }

  bool take(std::string_view text) {
    const bool is_there = rest_.starts_with(text);
    if (is_there) rest_.remove_prefix(text.size());
    return is_there;
  }

  char32_t take_character() {
    if (rest_.empty()) refuse("an unfinished pattern");
    return take_code_point(rest_);
  }

  Index take_number(int base, size_t max_digits, Index fallback) {
    const std::string_view digits = rest_.substr(0, max_digits);
    std::uint32_t number = 0;
    const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    rest_.remove_prefix(end - digits.data());
    return failure == std::errc() ? number : fallback;
  }

  // Any other brace stands for itself.
  bool is_at_count() const {
    const size_t end = rest_.starts_with('{') ? rest_.find_first_not_of("0123456789,", 1) : std::string_view::npos;
    return end != std::string_view::npos && end > 1 && rest_[end] == '}';
  }

  Regex alternatives(int depth) {
    if (depth > kMaxGroupDepth) refuse("nesting this deep");
    Regex choice = {Regex::kChoice};
    do {
      budget_.spend(sizeof(Regex));
      std::vector<Regex>& parts = choice.parts.emplace_back().parts;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') parts.push_back(repeated(atom(depth)));
    } while (take("|"));
    return choice;
  }

  Regex repeated(Regex part) {
    Regex repeat = {Regex::kRepeat, {}, {}, 0, kUnbounded};
    if (take("+")) {
      repeat.least = 1;
    } else if (take("?")) {
      repeat.most = 1;
    } else if (is_at_count() && take("{")) {
      repeat.least = take_number(10, kMaxCountDigits, -1);
      repeat.most = take(",") ? take_number(10, kMaxCountDigits, kUnbounded) : repeat.least;
      if (repeat.least < 0 || repeat.least > repeat.most || !take("}")) refuse("a count other than {n}, {n,} or {n,m}");
    } else if (!take("*")) {
      return part;
    }
    take("?");  // laziness changes which match is found, and not whether one is
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  Regex atom(int depth) {
    budget_.spend(rest_.starts_with("\\b") ? 16 * sizeof(Regex) : 0);
    if (take("(")) return group(depth);
    if (take("^") || take("\\A")) return {Regex::kStart};
    if (take("$") || take("\\Z") || take("\\z")) return {Regex::kEnd};
    if (take("\\b")) return word_boundary();
    if (contains(std::string_view("*+?"), rest_[0]) || is_at_count())
      refuse(fmt::format("'{}' in this place", rest_[0]));
    if (take(".")) {
      const Characters line_ends = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
      return one_character(CharacterClass{{{'\n', '\n'}}, line_ends}.negated(), budget_);
    }
    return one_character(take("[") ? bracketed() : cased(single()), budget_);
  }

  Regex group(int depth) {
    const auto inside = [&] {
      Regex regex = alternatives(depth + 1);
      if (!take(")")) refuse("a '(' that is not closed");
      return regex;
    };
    if (take("?=")) return around(Regex::kAhead, inside());
    if (take("?!")) return around(Regex::kNotAhead, inside());
    if (take("?<=")) return behind(inside());
    if (take("?<!")) return around(Regex::kNotAhead, behind(inside()));
    if (take("?P<") || take("?<")) {
      while (take_character() != '>') {
      }
    } else if (!take("?:") && rest_.starts_with('?')) {
      refuse(fmt::format("'({:.2}'", rest_));
    }
    return inside();
  }

  static Regex behind(Regex choice) {
    for (Regex& branch : choice.parts) {
      if (branch.parts.size() != 1 || branch.parts[0].kind != Regex::kCharacter)
        refuse("a look-behind at more than one character");
      branch.parts[0].kind = Regex::kBehind;
    }
    return choice;
  }

  CharacterClass cased(const CharacterClass& characters) const {
    return ignores_case_ ? characters.in_either_case() : characters;
  }

  CharacterClass bracketed() {
    const bool is_negated = take("^");
    if (rest_.starts_with(']')) refuse("']' at the start of a class");
    CharacterClass all;
    while (!take("]")) {
      CharacterClass part = single();
      if (part.is_single() && !rest_.starts_with("-]") && take("-")) {
        const CharacterClass last = single();
        if (!last.is_single() || last.surely < part.surely) refuse("a range that does not rise");
        part = CharacterClass::of(part.surely[0].first, last.surely[0].first);
      }
      // Without its flag u, ECMA-262 reads a character beyond U+FFFF as two surrogates.
      if (has_surrogate(part.surely)) part.perhaps.emplace_back(0x10000, kLastCharacter);
      all.surely.insert(all.surely.end(), part.surely.begin(), part.surely.end());
      all.perhaps.insert(all.perhaps.end(), part.perhaps.begin(), part.perhaps.end());
    }
    all = cased({united(all.surely, {}), united(all.perhaps, {})});
    return is_negated ? all.negated() : all;
  }

  CharacterClass single() {
    const bool is_escaped = take("\\");
    char32_t character = take_character();
    if (!is_escaped || character >= 0x80 || std::isalnum(static_cast<int>(character)) == 0)
      return CharacterClass::of(character, character);
    const auto letter = static_cast<char>(character);
    if (const auto lower = static_cast<char>(std::tolower(letter)); contains(std::string_view("dswp"), lower)) {
      const CharacterClass named = lower == 'p' ? category() : CharacterClass::shorthand(lower);
      return letter == lower ? named : named.negated();
    }
    character = code_of(letter);
    return CharacterClass::of(character, character);
  }

  CharacterClass category() {
    const std::string_view name = take("{") ? rest_.substr(0, rest_.find('}')) : "";
    const std::optional<CharacterClass> members = CharacterClass::category(name);
    if (!members || !take(name) || !take("}")) refuse(fmt::format("'\\p{{{:.40}}}'", name));
    budget_.spend(64 * members->perhaps.size());
    return *members;
  }

  // Of the character that an escape stands for. \b gets here only within a class.
  char32_t code_of(char letter) {
    if (const size_t control = std::string_view("btnvfr").find(letter); control != std::string_view::npos)
      return '\b' + control;
    if (letter == '0' && (rest_.empty() || rest_[0] < '0' || rest_[0] > '9')) return 0;
    const bool has_braces = letter == 'u' && take("{");
    const size_t digits = has_braces ? 6 : letter == 'x' ? 2 : 4;
    const size_t before = rest_.size();
    const Index code = letter == 'x' || letter == 'u' ? take_number(16, digits, -1) : -1;
    if (code < 0 || code > kLastCharacter || (has_braces ? !take("}") : before - rest_.size() != digits))
      refuse(fmt::format("'\\{}'", letter));
    return code;
  }

  std::string_view rest_;
  CompileBudget& budget_;
  bool ignores_case_ = false;
};

}  // namespace

Regex Regex::parse(std::string_view source, CompileBudget& budget) { return RegexParser(source, budget).whole(); }

Regex Regex::literals(const std::vector<std::string>& texts, CompileBudget& budget) {
  Regex choice = {kChoice};
  for (std::string_view text : texts) {
    std::vector<Regex>& parts = choice.parts.emplace_back().parts;
    while (!text.empty()) {
      const char32_t character = take_code_point(text);
      parts.push_back(one_character(CharacterClass::of(character, character), budget));
    }
  }
  const Regex any = {kCharacter, {}, CharacterClass::of(0, kLastCharacter)};
  Regex whole = around(kSequence, {kStart});
  whole.parts.push_back(std::move(choice));
  whole.parts.push_back(around(kNotAhead, any));  // unlike kEnd, it lets no newline follow
  return whole;
}

bool Regex::is_anchored() const {
  if (kind == kChoice) return std::ranges::all_of(parts, &Regex::is_anchored);
  return kind == kStart || (kind == kSequence && !parts.empty() && parts[0].is_anchored());
}

Regex Regex::at_least(Index length) {
  const Regex any = {kCharacter, {}, CharacterClass::of(0, kLastCharacter)};
  return {kSequence, {{kStart}, {kRepeat, {any}, {}, length, length}}};
}

}  // namespace tarn::grammar
