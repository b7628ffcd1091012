#include "models/grammar/json/json_string.h"

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/function_ref.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::grammar {
namespace {

// What JSON lets stand unescaped, split where UTF-8 changes its length. Surrogates are no characters.
constexpr auto kPlainRanges = std::to_array<std::pair<char32_t, char32_t>>(
    {{' ', '!'}, {'#', '['}, {']', 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, kLastCharacter}});

// Splits a range of one length until each byte of it runs through a range of its own.
void add_utf8(Grammar& grammar, Rule choice, char32_t first, char32_t last) {
  const std::string low = encode_utf8(first), high = encode_utf8(last);
  const Index size = std::ssize(low);
  for (Index tail = 1; tail < size; ++tail) {
    const char32_t bits = (1 << 6 * tail) - 1;
    if ((first | bits) == (last | bits) || ((first & bits) == 0 && (last & bits) == bits)) continue;
    const char32_t middle = (first & bits) != 0 ? first | bits : (last & ~bits) - 1;
    add_utf8(grammar, choice, first, middle);
    return add_utf8(grammar, choice, middle + 1, last);
  }
  std::vector<Rule> bytes(size);
  for (Index i = 0; i < size; ++i)
    bytes[i] = grammar.byte_between(static_cast<unsigned char>(low[i]), static_cast<unsigned char>(high[i]));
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
    if (has_character(characters, escaped)) escapes.push_back(g.byte_between(escaped, escaped));
  }
  if (characters == Characters{{0, kLastCharacter}}) {
    const Rule byte = g.sequence({g.literal("x"), g.repeat(g.one_of("0123456789abcdefABCDEF"), 2, 2)});
    escapes.insert(escapes.end(), {any_escape(g), byte});
  }
  return g.choice({bare_character(g, characters, kEscaped), g.sequence({g.literal("\\"), g.choice(escapes)})});
}

using SpellCharacter = FunctionRef<Rule(Grammar&, const Characters&)>;

Rule automaton_rule(Grammar& grammar, FiniteAutomaton automaton, Index longest, SpellCharacter character) {
  std::map<Characters, Rule> spellings;
  for (FiniteAutomaton::State& state : automaton.states) {
    for (FiniteAutomaton::Edge& edge : state.edges) {
      const auto [spelling, is_new] = spellings.try_emplace(edge.characters, static_cast<Rule>(grammar.size()));
      if (is_new) {
        const Rule first = std::exchange(spelling->second, character(grammar, edge.characters));
        grammar.mark_possible(first);
      }
      if (!grammar[spelling->second].is_possible) edge.characters.clear();
    }
  }
  automaton.trim();  // without the characters that cannot be written here, some ends are further off
  if (automaton.states.empty()) return grammar.impossible();
  const auto start = static_cast<Rule>(grammar.size());
  for (const FiniteAutomaton::State& state : automaton.states) grammar.state(state.distance, longest);
  for (Rule i = 0; i < std::ssize(automaton.states); ++i) {
    for (const FiniteAutomaton::Edge& edge : automaton.states[i].edges)
      grammar.add_edge(start + i, spellings[edge.characters], static_cast<Rule>(start + edge.target));
  }
  return start;
}

Rule rule_of(Grammar& grammar, const Pattern& pattern, SpellCharacter character) {
  if (pattern.kind == Pattern::kAutomaton) return automaton_rule(grammar, *pattern.automaton, pattern.most, character);
  if (pattern.kind == Pattern::kCharacter) return character(grammar, pattern.characters);
  std::vector<Rule> parts;
  parts.reserve(pattern.parts.size());
  for (const Pattern& part : pattern.parts) parts.push_back(rule_of(grammar, part, character));
  if (pattern.kind == Pattern::kRepeat) return grammar.repeat(parts[0], pattern.least, pattern.most);
  return pattern.kind == Pattern::kChoice ? grammar.choice(parts) : grammar.sequence(parts);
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

}  // namespace tarn::grammar
