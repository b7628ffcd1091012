#include "models/grammar/json/json_number.h"

#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <string>
#include <tuple>

namespace tarn::grammar {
namespace {

constexpr int kDecimals = 15;
constexpr int kWholeDigits = 19;

// A number in units of its last decimal.
__extension__ using Fixed = __int128;

Fixed power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

// From the shortest text that reads back as `value`: any text on the inner side of that reads back within the bound.
Fixed round_inwards(double value, int decimals, bool is_upper) {
  std::array<char, 400> buffer{};
  const double size = std::min(std::abs(value), 1e20);
  const char* end = std::to_chars(buffer.begin(), buffer.end(), size, std::chars_format::fixed).ptr;
  const std::string_view text(buffer.data(), end);
  const size_t point = std::min(text.find('.'), text.size());
  Fixed units = 0;
  for (size_t at = 0; at <= point + decimals; ++at) {
    if (at != point) units = 10 * units + (at < text.size() ? text[at] - '0' : 0);
  }
  const bool is_cut = text.size() > point + decimals + 1;
  if (is_cut && is_upper == (value < 0)) ++units;
  return value < 0 ? -units : units;
}

Fixed innermost(const NumberRange::Bound& bound, int decimals) {
  const auto* whole = std::get_if<std::int64_t>(&bound.value);
  const int inwards = !bound.is_exclusive ? 0 : bound.is_upper ? -1 : 1;
  if (whole != nullptr && decimals == 0) return Fixed{*whole} + inwards;
  const double value = whole != nullptr ? static_cast<double>(*whole) : std::get<double>(bound.value);
  const bool is_usable = !bound.is_exclusive && std::abs(value) < 0x1p53;  // beyond, doubles skip whole numbers
  return round_inwards(is_usable ? value : std::nextafter(value, bound.is_upper ? -HUGE_VAL : HUGE_VAL), decimals,
                       bound.is_upper);
}

// The digits of numbers without a sign. Decimals may be left off.
class Magnitudes {
 public:
  Magnitudes(Grammar& grammar, int decimals, Index divisor)
      : grammar_(grammar), decimals_(decimals), divisor_(divisor) {}

  Rule between(Fixed low, Fixed high) {
    const Rule choice = grammar_.impossible();
    for (int places = decimals_ + 1; places <= decimals_ + kWholeDigits; ++places) {
      const Fixed first = std::max(low, places == decimals_ + 1 ? 0 : power_of_ten(places - 1));
      const Fixed last = std::min(high, power_of_ten(places) - 1);
      if (first <= last) grammar_.add_alternative(choice, rest(places, first, last, 0));
    }
    return choice;
  }

 private:
  // The last so many places, whose value must lie in this range, and make a multiple with `remainder`.
  Rule rest(int places, Fixed low, Fixed high, Index remainder) {
    const auto key = std::tuple(places, low, high, remainder);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (places == 0) return known_[key] = remainder == 0 ? grammar_.empty() : grammar_.impossible();
    const Fixed unit = power_of_ten(places - 1);
    std::map<Rule, std::string> digits_before;
    for (Fixed first = low / unit * unit; first <= high; first += unit) {
      const Rule after = rest(places - 1, std::max<Fixed>(low - first, 0), std::min(high - first, unit - 1),
                              static_cast<Index>((remainder + first) % divisor_));
      digits_before[after] += static_cast<char>('0' + first / unit);
    }
    Rule more = grammar_.impossible();
    for (const auto& [after, digits] : digits_before)
      grammar_.add_alternative(more, grammar_.sequence({grammar_.one_of(digits), after}));
    if (places == decimals_) more = grammar_.sequence({grammar_.literal("."), more});
    return known_[key] = places <= decimals_ && low == 0 ? grammar_.optional(more) : more;
  }

  Grammar& grammar_;
  int decimals_;
  Index divisor_;
  std::map<std::tuple<int, Fixed, Fixed, Index>, Rule> known_;
};

}  // namespace

Rule json_number(Grammar& grammar, const NumberRange& range) {
  const int decimals = range.is_integer ? 0 : kDecimals;
  Fixed high = std::numeric_limits<std::int64_t>::max() * power_of_ten(decimals);
  Fixed low = -high;
  for (const NumberRange::Bound& bound : range.bounds) {
    if (bound.is_upper) high = std::min(high, innermost(bound, decimals));
    if (!bound.is_upper) low = std::max(low, innermost(bound, decimals));
  }
  Magnitudes magnitudes(grammar, decimals, range.divisor);
  const Rule negative = magnitudes.between(std::max<Fixed>(-high, 1), -low);
  const Rule positive = magnitudes.between(std::max<Fixed>(low, 0), high);
  const Rule number = grammar.choice({positive, grammar.sequence({grammar.literal("-"), negative})});
  if (range.is_integer || !range.bounds.empty()) return number;
  const Rule exponent = grammar.sequence({grammar.one_of("eE"), grammar.optional(grammar.one_of("+-")),
                                          grammar.repeat(grammar.byte_between('0', '9'), 1, 2)});
  return grammar.sequence({number, grammar.optional(exponent)});
}

}  // namespace tarn::grammar
