#include "models/grammar/json/notation_rules.h"

#include <nlohmann/json.hpp>

#include "core/strings.h"
#include "models/grammar/json/json_string.h"

namespace tarn::grammar {
namespace {

constexpr std::string_view kPunctuation = " \t\n\v\f\r\"',:=<>(){}[]";

bool is_clear_without_quotes(std::string_view key, const Notation& notation) {
  return !key.empty() && !contains(kPunctuation, key[0]) && key.find(notation.after_key) == std::string_view::npos;
}

}  // namespace

NotationRules::NotationRules(Grammar& grammar, const std::optional<Notation>& notation)
    : grammar_(grammar), notation_(notation.value_or(Notation())), layout_(grammar) {
  if (notation) outermost_layout_.emplace(grammar, notation->separator);
}

NotationRules::Place NotationRules::key_in(Place object) const {
  if (is_plain()) return Place::kValue;
  return notation_.has_bare_keys(object == Place::kOutermost) ? Place::kBareKey : Place::kKey;
}

NotationRules::Place NotationRules::value_in(Place object) const {
  if (object != Place::kOutermost) return Place::kValue;
  if (!notation_.after_value.empty()) return Place::kBareValue;
  return notation_.after_source_value.empty() ? Place::kValue : Place::kTranslatedValue;
}

JsonLayout::Brackets NotationRules::braces(Place place) const {
  return place == Place::kOutermost ? JsonLayout::Brackets{notation_.opens, notation_.closes} : JsonLayout::kCurly;
}

Rule NotationRules::member(Rule key, Rule value, Place object) {
  if (object != Place::kOutermost) return layout_.member(key, value);
  Grammar& g = grammar_;
  const Rule blank = g.repeat(g.literal(" "), 0, notation_.after_value.empty() ? 1 : 0);
  return g.sequence({g.literal(notation_.before_key), key, g.literal(notation_.after_key), blank, value,
                     g.literal(notation_.after_value)});
}

Rule NotationRules::string(const Pattern& pattern, Place place) {
  if (place == Place::kBareKey) return bare_key(pattern);
  if (place == Place::kBareValue) return text_before(grammar_, pattern, notation_.after_value);
  if (!notation_.raw_quote.empty()) {
    const Rule quote = grammar_.literal(notation_.raw_quote);
    return grammar_.sequence({quote, text_before(grammar_, pattern, notation_.raw_quote), quote});
  }
  const Rule json = json_string(grammar_, pattern);
  return notation_.has_single_quotes ? grammar_.choice({json, single_quoted_string(grammar_, pattern)}) : json;
}

// A space at either end would be taken for layout. Only a key that nothing constrains has any.
Rule NotationRules::bare_key(Pattern pattern) {
  if (!pattern.limits_only_length() || pattern.least > 1 || pattern.most != kUnbounded)
    return bare_text(grammar_, pattern, kPunctuation);
  pattern.least = 1;
  const Rule word = bare_text(grammar_, pattern, kPunctuation);
  return grammar_.sequence({word, grammar_.repeat(grammar_.sequence({grammar_.literal(" "), word}), 0, kUnbounded)});
}

bool NotationRules::loses_strings(const Pattern& pattern, Place place) const {
  std::string_view marker = place == Place::kBareValue ? notation_.after_value : notation_.raw_quote;
  if (place == Place::kTranslatedValue) marker = notation_.after_source_value;
  return place != Place::kBareKey && !marker.empty() && pattern.may_have(static_cast<unsigned char>(marker[0]));
}

Rule NotationRules::literal(const OrderedJson& value, Place place) {
  if (is_plain() || value.is_number()) return grammar_.literal(value.dump());
  if (value.is_string()) return string_literal(value.get<std::string>(), place);
  if (value.is_primitive()) {
    const Rule json = grammar_.literal(value.dump());
    if (!notation_.has_python_words && place != Place::kBareValue) return json;
    return grammar_.choice({json, grammar_.literal(value.is_null() ? "None" : value == true ? "True" : "False")});
  }
  std::vector<JsonLayout::Element> elements;
  for (const auto& entry : value.items()) {
    const Rule element = literal(entry.value(), value_in(place));
    elements.push_back(
        {value.is_array() ? element : member(string_literal(entry.key(), key_in(place)), element, place), true});
  }
  return layout(place).selection(value.is_array() ? JsonLayout::kSquare : braces(place), elements, 0, kUnbounded);
}

Rule NotationRules::string_literal(const std::string& text, Place place) {
  if (place == Place::kBareKey && is_clear_without_quotes(text, notation_)) return grammar_.literal(text);
  if (place == Place::kBareValue) return raw_literal(text, "", notation_.after_value);
  if (!notation_.raw_quote.empty()) return raw_literal(text, notation_.raw_quote, notation_.raw_quote);
  std::vector<Rule> spellings = {grammar_.literal(OrderedJson(text).dump())};
  if (notation_.has_single_quotes)
    spellings.push_back(grammar_.literal("'" + replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'") + "'"));
  return grammar_.choice(std::move(spellings));
}

Rule NotationRules::raw_literal(std::string_view text, std::string_view quote, std::string_view terminator) {
  if (text.find(terminator) != std::string_view::npos) return grammar_.impossible();
  return grammar_.sequence({grammar_.literal(quote), grammar_.literal(text), grammar_.literal(quote)});
}

}  // namespace tarn::grammar
