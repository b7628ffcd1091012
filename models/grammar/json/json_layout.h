#pragma once

#include <optional>

#include "models/grammar/grammar.h"

namespace tarn::grammar {

// The brackets, commas and white space of JSON's arrays and objects. White space is bounded, since a model that may
// not say what it wants would otherwise fill its answer with it.
class JsonLayout {
 public:
  struct Element {
    Rule rule;
    bool is_required;
  };

  struct Brackets {
    std::string_view opens;
    std::string_view closes;
  };
  static constexpr Brackets kSquare = {"[", "]"};
  static constexpr Brackets kCurly = {"{", "}"};

  explicit JsonLayout(Grammar& grammar, std::string_view separator = ",");

  Rule member(Rule name, Rule value) { return grammar_.sequence({name, colon_, value}); }

  // Each of these has from `least` to `most` elements.

  // Some of `first`, from the start, and after them any number like `others`.
  Rule list(Brackets brackets, const std::vector<Rule>& first, Rule others, Index least, Index most);

  // Each at most once, and in this order. Any number like `others` may follow, of which one counts towards `least`.
  Rule selection(Brackets brackets, const std::vector<Element>& elements, Index least, Index most,
                 std::optional<Rule> others = {});

  // Each at most once, in any order and number, and then `others`. It takes rules for every subset of them.
  Rule permutation(Brackets brackets, const std::vector<Element>& elements, std::optional<Rule> others);

 private:
  Rule separated(Index elements_before, Rule element);
  Rule ending(Index elements_before, std::optional<Rule> others, Index least, Index room);
  Rule enclosed(Brackets brackets, Rule elements);

  Grammar& grammar_;
  Rule space_;
  Rule colon_;
  Rule comma_;
};

}  // namespace tarn::grammar
