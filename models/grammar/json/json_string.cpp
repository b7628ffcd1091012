#include "models/grammar/json/json_string.h"

#include <utf8proc.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/function_ref.h"
#include "core/strings.h"

namespace tarn::grammar {
namespace {

// What JSON lets stand unescaped, split where UTF-8 changes its length. Surrogates are no characters.
constexpr auto kPlainRanges = std::to_array<std::pair<char32_t, char32_t>>(
    {{' ', '!'}, {'#', '['}, {']', 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, kLastCharacter}});

// Splits a range of one length until each byte of it runs through a range of its own.
void add_utf8(Grammar& grammar, Rule choice, char32_t first, char32_t last) {
  std::array<utf8proc_uint8_t, 4> low{};
  std::array<utf8proc_uint8_t, 4> high{};
  const Index size = utf8proc_encode_char(static_cast<int>(first), low.data());
  utf8proc_encode_char(static_cast<int>(last), high.data());
  for (Index tail = 1; tail < size; ++tail) {
    const char32_t bits = (1 << 6 * tail) - 1;
    if ((first | bits) == (last | bits) || ((first & bits) == 0 && (last & bits) == bits)) continue;
    const char32_t middle = (first & bits) != 0 ? first | bits : (last & ~bits) - 1;
    add_utf8(grammar, choice, first, middle);
    return add_utf8(grammar, choice, middle + 1, last);
  }
  std::vector<Rule> bytes(size);
  for (Index i = 0; i < size; ++i) bytes[i] = grammar.byte_between(low[i], high[i]);
  grammar.add_alternative(choice, grammar.sequence(std::move(bytes)));
}

// After the backslash. A surrogate comes only in a pair.
Rule any_escape(Grammar& g) {
  const Rule hex = g.one_of("0123456789abcdefABCDEF");
  const Rule d = g.one_of("dD");
  const Rule unit = g.choice(
      {g.sequence({g.one_of("0123456789abcefABCEF"), hex, hex, hex}), g.sequence({d, g.one_of("01234567"), hex, hex}),
       g.sequence({d, g.one_of("89abAB"), hex, hex, g.literal("\\u"), d, g.one_of("cdefCDEF"), hex, hex})});
  return g.choice({g.one_of("\"\\/bfnrt"), g.sequence({g.literal("u"), unit})});
}

Rule json_character(Grammar& grammar, const Characters& characters) {
  const Rule choice = grammar.impossible();
  const bool is_any = characters == Characters{{0, kLastCharacter}};
  std::vector<Rule> escapes;
  if (is_any) escapes.push_back(any_escape(grammar));
  for (const auto& [first, last] : characters) {
    for (const auto& [from, to] : kPlainRanges) {
      if (first <= to && last >= from) add_utf8(grammar, choice, std::max(first, from), std::min(last, to));
    }
    for (char32_t character = first; !is_any && character <= std::min(last, U'\\'); ++character) {
      const std::string quoted = nlohmann::json(std::string{static_cast<char>(character)}).dump();
      if (quoted[1] == '\\') escapes.push_back(grammar.literal(quoted.substr(2, quoted.size() - 3)));
    }
  }
  grammar.add_alternative(choice, grammar.sequence({grammar.literal("\\"), grammar.choice(escapes)}));
  return choice;
}

Rule bare_character(Grammar& grammar, const Characters& characters, std::string_view excluded) {
  const Rule choice = grammar.impossible();
  std::bitset<256> ascii;
  for (const auto& [first, last] : characters) {
    for (char32_t character = first; character <= std::min<char32_t>(last, 0x7F); ++character)
      ascii[character] = !contains(excluded, static_cast<char>(character));
    for (const auto& [from, to] : kPlainRanges) {
      if (from > 0x7F && first <= to && last >= from)
        add_utf8(grammar, choice, std::max(first, from), std::min(last, to));
    }
  }
  grammar.add_alternative(choice, grammar.byte_in(ascii));
  return choice;
}

Rule single_quoted_character(Grammar& g, const Characters& characters) {
  constexpr std::string_view kEscaped = "'\\";
  std::vector<Rule> escapes;
  for (const char32_t escaped : kEscaped) {
    if (std::ranges::any_of(characters, [&](auto range) { return range.first <= escaped && escaped <= range.second; }))
      escapes.push_back(g.byte_between(escaped, escaped));
  }
  if (characters == Characters{{0, kLastCharacter}}) {
    const Rule byte = g.sequence({g.literal("x"), g.repeat(g.one_of("0123456789abcdefABCDEF"), 2, 2)});
    escapes.insert(escapes.end(), {any_escape(g), byte});
  }
  return g.choice({bare_character(g, characters, kEscaped), g.sequence({g.literal("\\"), g.choice(escapes)})});
}

Rule rule_of(Grammar& grammar, const Pattern& pattern, FunctionRef<Rule(Grammar&, const Characters&)> character) {
  if (pattern.kind == Pattern::kCharacter) return character(grammar, pattern.characters);
  std::vector<Rule> parts;
  parts.reserve(pattern.parts.size());
  for (const Pattern& part : pattern.parts) parts.push_back(rule_of(grammar, part, character));
  if (pattern.kind == Pattern::kRepeat) return grammar.repeat(parts[0], pattern.least, pattern.most);
  return pattern.kind == Pattern::kChoice ? grammar.choice(parts) : grammar.sequence(parts);
}

std::map<std::string_view, std::string> describe_formats() {
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|)"
      R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string host = R"(([a-z0-9]{1,24}(-[a-z0-9]{1,24}){0,2}\.){1,3}[a-z]{2,12})";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string span = R"(T(\d{1,4}H(\d{1,2}M(\d{1,2}S)?)?|\d{1,4}M(\d{1,2}S)?|\d{1,6}S))";
  return {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", fmt::format(R"(P(\d{{1,5}}D({0})?|{0}))", span)},
      {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"},
      {"uuid4", "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"},
      {"hostname", host},
      {"email", R"([\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@([a-z0-9]{1,24}(-[a-z0-9]{1,24})?\.){1,3}[a-z]{2,12})"},
      {"uri", "https?://" + host + R"((/[\w.~/?=&+-]{0,500})?)"},
      {"ipv4", fmt::format(R"({0}(\.{0}){{3}})", octet)},
      {"ipv6", "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}"},
  };
}

}  // namespace

Rule json_string(Grammar& grammar, const Pattern& pattern) {
  const Rule quote = grammar.literal("\"");
  return grammar.sequence({quote, rule_of(grammar, pattern, &json_character), quote});
}

Rule single_quoted_string(Grammar& grammar, const Pattern& pattern) {
  const Rule quote = grammar.literal("'");
  return grammar.sequence({quote, rule_of(grammar, pattern, &single_quoted_character), quote});
}

Rule bare_text(Grammar& grammar, const Pattern& pattern, std::string_view excluded) {
  return rule_of(grammar, pattern,
                 [&](Grammar& g, const Characters& characters) { return bare_character(g, characters, excluded); });
}

Rule text_before(Grammar& grammar, const Pattern& pattern, std::string_view marker) {
  if (!pattern.limits_only_length()) return bare_text(grammar, pattern, marker.substr(0, 1));
  const Rule beyond_ascii = bare_character(grammar, {{0x80, kLastCharacter}}, "");
  return grammar.text_without(marker, beyond_ascii, pattern.least, pattern.most);
}

std::optional<Pattern> pattern_of_format(std::string_view format) {
  // Pydantic's notes on a string's purpose, which any text satisfies.
  if (contains(std::array{"password", "binary", "path", "file-path", "directory-path"}, format))
    return Pattern::any_text();
  static const std::map<std::string_view, std::string> formats = describe_formats();
  const auto found = formats.find(format);
  if (found == formats.end()) return {};
  return Pattern::parse("^" + found->second + "$");
}

}  // namespace tarn::grammar
