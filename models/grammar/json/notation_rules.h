#pragma once

#include <optional>

#include "core/ordered_json.h"
#include "models/grammar/json/json_layout.h"
#include "models/grammar/json/notation.h"
#include "models/grammar/pattern.h"

namespace tarn::grammar {

// The rules for strings, constants and objects in a notation, where they may depend on a value's place.
class NotationRules {
 public:
  enum class Place { kOutermost, kKey, kBareKey, kBareValue, kTranslatedValue, kValue };

  // Without a notation, no place but kValue is needed, and constants have one spelling.
  NotationRules(Grammar& grammar, const std::optional<Notation>& notation);

  Place key_in(Place object) const;
  Place value_in(Place object) const;

  Rule string(const Pattern& pattern, Place place);
  // Whether string() leaves out some that the pattern has and that could be written; see text_before().
  bool loses_strings(const Pattern& pattern, Place place) const;
  Rule literal(const OrderedJson& value, Place place);
  Rule member(Rule key, Rule value, Place object);
  // Whether arrays are written as JSON, so that Grammar::set() can keep their items apart.
  bool has_json_arrays() const {
    return notation_.raw_quote.empty() && !notation_.has_single_quotes && !notation_.has_python_words &&
           notation_.bare_keys != Notation::BareKeys::kAll;
  }

  JsonLayout& layout(Place place) { return place == Place::kOutermost ? *outermost_layout_ : layout_; }
  JsonLayout::Brackets braces(Place place) const;

 private:
  bool is_plain() const { return !outermost_layout_; }
  Rule bare_key(Pattern pattern);
  Rule string_literal(const std::string& text, Place place);
  Rule raw_literal(std::string_view text, std::string_view quote, std::string_view terminator);

  Grammar& grammar_;
  Notation notation_;
  JsonLayout layout_;
  std::optional<JsonLayout> outermost_layout_;
};

}  // namespace tarn::grammar
