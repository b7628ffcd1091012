#pragma once

#include <variant>

#include "models/grammar/grammar.h"

namespace tarn::grammar {

inline constexpr Index kLargestDivisor = 1000;

struct NumberRange {
  struct Bound {
    std::variant<std::int64_t, double> value;
    bool is_upper;
    bool is_exclusive;
  };

  std::vector<Bound> bounds;
  bool is_integer = false;
  Index divisor = 1;  // of an integer
};

// The JSON numbers in a range, also once they are rounded to a double. So that they end, they stay within 63 bits and
// 15 decimals, and only an unbounded one may have an exponent.
Rule json_number(Grammar& grammar, const NumberRange& range);

}  // namespace tarn::grammar
