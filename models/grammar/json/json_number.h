#pragma once

#include <compare>
#include <string_view>
#include <variant>
#include <vector>

#include "models/grammar/grammar.h"
#include "models/grammar/limits.h"

namespace tarn::grammar {

using Number = std::variant<std::int64_t, double>;

struct Bound {
  Number value;
  bool is_upper;
  bool is_exclusive;
  auto operator<=>(const Bound&) const = default;

  long double exact() const;
};

struct NumberRange {
  std::vector<Bound> bounds;
  bool is_integer = false;
  std::vector<double> divisors = {};  // each above 0
  std::vector<Number> excluded = {};

  // Adds the bounds of one of OpenAPI's formats, such as int32, unless they contradict those that it has. It passes
  // over any other format.
  void limit_to_format(std::string_view format);
};

// The JSON numbers in a range, also once they are rounded to a double. So that they end, they stay within 63 bits and
// 15 decimals, and only an unconstrained one may have an exponent. A multiple is one both in decimal arithmetic and by
// a division of doubles, as validators use either. Where multiples would take too many rules, the largest are left out.
Rule json_number(Grammar& grammar, const NumberRange& range, CompileBudget& budget);

// Whether it is a multiple by both of those tests, and whether it is by either.
bool is_surely_multiple(double value, double divisor);
bool is_perhaps_multiple(double value, double divisor);

}  // namespace tarn::grammar
