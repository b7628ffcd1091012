#include "models/grammar/schema/scalars.h"

#include <algorithm>
#include <cmath>

namespace tarn::grammar::schema {
namespace {

constexpr Index kMaxExcludedMultiples = 256;

// Narrows the range until it has few enough multiples of these whole numbers, and excludes each.
void exclude_multiples(Numbers& numbers, const std::vector<double>& divisors, const Case& within) {
  double low = -0x1p52;
  double high = 0x1p52;
  for (const Bound* bound : within.each<Bound>()) {
    const double value = std::clamp(static_cast<double>(bound->exact()), -0x1p52, 0x1p52);
    if (bound->is_upper) high = std::min(high, std::ceil(value));
    if (!bound->is_upper) low = std::max(low, std::floor(value));
  }
  const double width =
      std::ceil(std::ranges::min(divisors) * kMaxExcludedMultiples / static_cast<double>(divisors.size()));
  if (high - low > width) {
    low = std::clamp(-std::floor(width / 2), low, high - width);
    high = low + width;
    numbers.is_narrowed = true;
  }
  numbers.range.bounds.insert(numbers.range.bounds.end(), {{low, false, false}, {high, true, false}});
  for (const double divisor : divisors) {
    for (double multiple = std::ceil(low / divisor) * divisor; multiple <= high; multiple += divisor)
      numbers.range.excluded.emplace_back(multiple);
  }
}

}  // namespace

StringSchema strings_in(const Case& strings) {
  const Count length = strings.count(kString);
  StringSchema schema = {.min_length = length.least, .max_length = length.most};
  for (const Matches* wanted : strings.each<Matches>()) schema.patterns.push_back(wanted->pattern);
  for (const Format* format : strings.each<Format>()) schema.formats.push_back(format->name);
  for (const Constraint* excluded : strings.excluded) {
    if (const auto* unwanted = excluded->as<Matches>()) {
      schema.excluded_patterns.push_back(unwanted->pattern);
      continue;
    }
    for (const Json& value : excluded->as<Enum>()->values()) {
      if (value.is_string()) schema.excluded_values.push_back(value.get<std::string>());
    }
  }
  return schema;
}

Numbers numbers_in(const Case& numbers) {
  Numbers result = {{{}, numbers.types == kInteger}};
  NumberRange& range = result.range;
  for (const Bound* bound : numbers.each<Bound>()) range.bounds.push_back(*bound);
  for (const MultipleOf* multiple : numbers.each<MultipleOf>()) range.divisors.push_back(multiple->divisor);
  for (const Format* format : numbers.each<Format>()) range.limit_to_format(format->name);
  std::vector<double> unwanted_divisors;
  for (const Constraint* excluded : numbers.excluded) {
    if (const auto* multiple = excluded->as<MultipleOf>()) {
      if (multiple->divisor != std::trunc(multiple->divisor))
        throw not_enforced("multipleOf", " where the multiples of a fraction are excluded");
      unwanted_divisors.push_back(multiple->divisor);
      continue;
    }
    for (const Json& value : excluded->as<Enum>()->values()) {
      if (value.is_number()) range.excluded.push_back(number_of(value));
    }
  }
  if (numbers.types == kFraction) unwanted_divisors = {1};
  if (numbers.types == kNumber && !unwanted_divisors.empty()) range.is_integer = true;  // a division may round
  if (!unwanted_divisors.empty()) exclude_multiples(result, unwanted_divisors, numbers);
  return result;
}

}  // namespace tarn::grammar::schema
