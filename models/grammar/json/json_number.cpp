#include "models/grammar/json/json_number.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>

namespace tarn::grammar {
namespace {

constexpr int kDecimals = 15;
constexpr int kWholeDigits = 19;
constexpr Index kMaxRemainders = 16000;  // summed over the places of a whole number
constexpr Index kMaxFractions = 10000;   // in one period of a fractional step
constexpr size_t kMaxRulesForFractions = 20000;
constexpr size_t kMaxDivisions = 1 << 19;

// A number in units of its last decimal.
__extension__ using Fixed = __int128;

Fixed power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

Fixed common_divisor(Fixed a, Fixed b) { return b == 0 ? a : common_divisor(b, a % b); }

Fixed multiple_from(Fixed low, Fixed step) { return (low + step - 1) / step * step; }

// The shortest text that reads back as a double, without its sign.
struct Decimal {
  Fixed digits = 0;
  int exponent = 1;

  explicit Decimal(double value) {
    std::array<char, 32> text{};
    std::to_chars(text.begin(), text.end(), std::abs(value), std::chars_format::scientific);
    const char* at = text.data();
    for (; *at != 'e' && *at != '\0'; ++at) {
      if (*at == '.') continue;
      digits = 10 * digits + (*at - '0');
      --exponent;
    }
    if (*at == 'e') exponent += static_cast<int>(std::strtol(at + 1, nullptr, 10));
  }
};

bool divides_as_decimal(double value, double divisor) {
  Decimal dividend(value);
  const Decimal step(divisor);
  for (; dividend.exponent > step.exponent; --dividend.exponent) dividend.digits = dividend.digits * 10 % step.digits;
  return value == 0 || (dividend.exponent == step.exponent && dividend.digits % step.digits == 0);
}

bool divides_as_double(double value, double divisor) { return value / divisor == std::trunc(value / divisor); }

// The least common multiple, in units of the last decimal. One beyond 2^53 is merely some number that large.
Fixed common_step(const std::vector<double>& divisors, int decimals, Fixed step) {
  const Fixed beyond = power_of_ten(16 + decimals);
  for (const double divisor : divisors) {
    Decimal own(divisor);
    for (; own.exponent > -decimals && own.digits < beyond; --own.exponent) own.digits *= 10;
    for (; own.exponent < -decimals; ++own.exponent) own.digits /= common_divisor(own.digits, 10);
    const Fixed factor = own.digits / common_divisor(own.digits, step);
    if (factor > beyond / step) return beyond;
    step *= factor;
  }
  return step;
}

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

Fixed innermost(const Bound& bound, int decimals) {
  const auto* whole = std::get_if<std::int64_t>(&bound.value);
  const int inwards = !bound.is_exclusive ? 0 : bound.is_upper ? -1 : 1;
  if (whole != nullptr && decimals == 0) return Fixed{*whole} + inwards;
  const double value = whole != nullptr ? static_cast<double>(*whole) : std::get<double>(bound.value);
  const bool is_usable = !bound.is_exclusive && std::abs(value) < 0x1p53;  // beyond, doubles skip whole numbers
  return round_inwards(is_usable ? value : std::nextafter(value, bound.is_upper ? -HUGE_VAL : HUGE_VAL), decimals,
                       bound.is_upper);
}

// Each rule, after any of its digits.
Rule digit_choice(Grammar& grammar, const std::map<Rule, std::string>& digits_before) {
  const Rule choice = grammar.impossible();
  for (const auto& [after, digits] : digits_before)
    grammar.add_alternative(choice, grammar.sequence({grammar.one_of(digits), after}));
  return choice;
}

// The digits of numbers without a sign. Decimals may be left off.
class Magnitudes {
 public:
  Magnitudes(Grammar& grammar, int decimals, Fixed divisor)
      : grammar_(grammar), decimals_(decimals), divisor_(divisor) {}

  // Those that make a multiple with `remainder`.
  Rule between(Fixed low, Fixed high, Fixed remainder = 0) {
    while (remainders(low, high) > kMaxRemainders) high = low + (high - low) / 2;
    const Rule choice = grammar_.impossible();
    for (int places = decimals_ + 1; places <= decimals_ + kWholeDigits; ++places) {
      const Fixed first = std::max(low, places == decimals_ + 1 ? 0 : power_of_ten(places - 1));
      const Fixed last = std::min(high, power_of_ten(places) - 1);
      if (first <= last) grammar_.add_alternative(choice, rest(places, first, last, remainder));
    }
    return choice;
  }

 private:
  // At most how many the rules must tell apart.
  Fixed remainders(Fixed low, Fixed high) const {
    Fixed sum = 0;
    for (Fixed unit = 1; unit <= high; unit *= 10)
      sum += std::min(divisor_ / common_divisor(divisor_, unit), (high - low) / std::max(unit, divisor_) + 1);
    return sum;
  }

  // The last so many places, whose value must lie in this range, and make a multiple with `remainder`.
  Rule rest(int places, Fixed low, Fixed high, Fixed remainder) {
    if (multiple_from(remainder + low, divisor_) > remainder + high) return none_;
    const auto key = std::tuple(places, low, high, remainder);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (places == 0) return known_[key] = grammar_.empty();
    const Fixed unit = power_of_ten(places - 1);
    std::map<Rule, std::string> digits_before;
    for (Fixed first = low / unit * unit; first <= high; first += unit) {
      const Rule after = rest(places - 1, std::max<Fixed>(low - first, 0), std::min(high - first, unit - 1),
                              (remainder + first) % divisor_);
      if (after != none_) digits_before[after] += static_cast<char>('0' + first / unit);
    }
    Rule more = digit_choice(grammar_, digits_before);
    if (places == decimals_) more = grammar_.sequence({grammar_.literal("."), more});
    return known_[key] = places <= decimals_ && low == 0 ? grammar_.optional(more) : more;
  }

  Grammar& grammar_;
  int decimals_;
  Fixed divisor_;
  Rule none_ = grammar_.impossible();
  std::map<std::tuple<int, Fixed, Fixed, Fixed>, Rule> known_;
};

// The multiples without a sign, where a divisor has decimals. A division of doubles rejects some, such as 0.07 / 0.01.
//
// While neither the number nor its quotient passes a power of two, the quotient's error is linear in the whole part,
// for given decimals. So decimals that pass at both ends of such a stretch pass all along it.
class FractionalMultiples {
 public:
  // `step` is in units of the last of kDecimals, as are the bounds below.
  FractionalMultiples(Grammar& grammar, const NumberRange& range, Fixed step, CompileBudget& budget)
      : grammar_(grammar),
        range_(range),
        budget_(budget),
        step_(step),
        period_(step / common_divisor(step, one_)),
        wholes_(grammar, 0, period_) {
    while (step % unit_ != 0) unit_ /= 10;
  }

  Rule between(Fixed low, Fixed high) {
    high = std::min(high, unit_ << 50);
    for (const double divisor : range_.divisors)
      high = std::min(high, round_inwards(divisor * 0x1p50, kDecimals, true));
    if (period_ > 20) high = std::min(high, low + 2000 * step_);
    const Rule choice = grammar_.impossible();
    if (low > high) return choice;
    const size_t most_rules = grammar_.size() + kMaxRulesForFractions;
    const size_t most_divisions = divisions_ + kMaxDivisions;
    const std::vector<Fixed> starts = stretches(low / one_, high / one_);
    for (size_t i = 0; i + 1 < starts.size() && grammar_.size() < most_rules && divisions_ < most_divisions; ++i)
      add_stretch(choice, std::max(low, starts[i] * one_), std::min(high, starts[i + 1] * one_ - 1));
    for (const auto& entry : runs_) add_run(choice, entry.first.second, entry.second);
    runs_.clear();
    return choice;
  }

 private:
  // The whole parts, a period apart, that take the same decimals.
  struct Run {
    Fixed first;
    Fixed last;
  };

  // The whole parts at which they begin, and the one after the last. Small ones are judged singly, where that is cheap.
  std::vector<Fixed> stretches(Fixed first, Fixed last) {
    std::set<Fixed> starts = {first, first + 1, last, last + 1};
    for (int whole = 1; whole <= 128 && one_ / step_ <= 100; ++whole) starts.insert(whole);
    const int parts = one_ / step_ <= 20 ? 8 : 1;  // shorter stretches lose fewer multiples
    for (int exponent = 0; exponent <= 50; ++exponent) {
      starts.insert(Fixed{1} << exponent);
      budget_.spend_steps(parts * range_.divisors.size());
      for (const double divisor : range_.divisors) {
        for (int part = 0; part < parts; ++part) {
          const double quotient = std::ldexp(1 + static_cast<double>(part) / parts, exponent);
          const auto edge = static_cast<Fixed>(std::min(quotient * divisor, 0x1p60));
          starts.insert({edge, edge + 1});
        }
      }
    }
    return {starts.find(first), std::next(starts.find(last + 1))};
  }

  bool passes(Fixed number) {
    ++divisions_;
    budget_.spend_steps(range_.divisors.size());
    const Fixed digits = number / unit_;
    const Fixed scale = one_ / unit_;
    const double value = static_cast<double>(digits) / static_cast<double>(scale);  // as reading it would round
    return std::ranges::all_of(range_.divisors, [&](double divisor) { return divides_as_double(value, divisor); });
  }

  void add_stretch(Rule choice, Fixed low, Fixed high) {
    const Fixed period = period_ * one_;
    std::map<Fixed, std::vector<Fixed>> fractions;  // by the first whole part that has them
    const auto last_like = [&](Fixed whole) { return whole + (high / one_ - whole) / period_ * period_; };
    for (Fixed number = multiple_from(low, step_); number <= std::min(high, low + period - 1); number += step_) {
      if (passes(number) && passes(last_like(number / one_) * one_ + number % one_))
        fractions[number / one_].push_back(number % one_);
    }
    for (const auto& [whole, decimals] : fractions) {
      const Rule rule = range_.is_integer ? no_decimals_ : decimals_of(decimals, one_);
      Run& run = runs_.try_emplace({whole % period_, rule}, Run{whole, whole - period_}).first->second;
      if (run.last + period_ != whole) {
        add_run(choice, rule, run);
        run.first = whole;
      }
      run.last = last_like(whole);
    }
  }

  void add_run(Rule choice, Rule decimals, Run run) {
    const Rule wholes = wholes_.between(run.first, run.last, (period_ - run.first % period_) % period_);
    grammar_.add_alternative(choice, grammar_.sequence({wholes, decimals}));
  }

  // The places below `unit` of these fractions, which are in order and agree in the others. There may be two at least,
  // as in a price.
  Rule decimals_of(std::span<const Fixed> fractions, Fixed unit) {
    if (unit <= std::min(unit_, one_ / 100)) return no_decimals_;
    const bool may_end = fractions[0] % unit == 0;
    const Fixed next_unit = unit / 10;
    std::map<Rule, std::string> digits_before;
    while (!fractions.empty()) {
      const Fixed prefix = fractions[0] / next_unit;
      const size_t alike = std::ranges::lower_bound(fractions, (prefix + 1) * next_unit) - fractions.begin();
      digits_before[decimals_of(fractions.first(alike), next_unit)] += static_cast<char>('0' + prefix % 10);
      fractions = fractions.subspan(alike);
    }
    const auto [known, is_new] = known_.try_emplace({unit, digits_before});
    if (!is_new) return known->second;
    Rule more = digit_choice(grammar_, digits_before);
    if (unit == one_) more = grammar_.sequence({grammar_.literal("."), more});
    return known->second = may_end ? grammar_.optional(more) : more;
  }

  Grammar& grammar_;
  const NumberRange& range_;
  CompileBudget& budget_;
  Fixed one_ = power_of_ten(kDecimals);
  Fixed unit_ = one_;  // the last place of the step
  Fixed step_;
  Fixed period_;  // the whole number after which the decimals recur
  Magnitudes wholes_;
  Rule no_decimals_ = grammar_.empty();
  size_t divisions_ = 0;
  std::map<std::pair<Fixed, Rule>, Run> runs_;  // by remainder and decimals; those that may still grow
  std::map<std::pair<Fixed, std::map<Rule, std::string>>, Rule> known_;
};

// The numbers from `low` to `high` that are not excluded, with their signs.
template <class Unsigned>
Rule signed_numbers(Grammar& grammar, Unsigned&& magnitudes, const NumberRange& range, int decimals, Fixed low,
                    Fixed high) {
  std::vector<std::pair<Fixed, Fixed>> gaps = {
      {high, high + 1}};  // the last number before each, and the first after it
  for (const Number& value : range.excluded)
    gaps.emplace_back(innermost({value, true, true}, decimals), innermost({value, false, true}, decimals));
  std::ranges::sort(gaps);
  const Rule choice = grammar.impossible();
  for (const auto& [before, after] : gaps) {
    const Fixed last = std::min(before, high);
    if (low <= last) {
      const Rule positive = magnitudes.between(std::max<Fixed>(low, 0), last);
      const Rule negative = magnitudes.between(std::max<Fixed>(-last, 1), -low);
      grammar.add_alternative(choice, grammar.choice({positive, grammar.sequence({grammar.literal("-"), negative})}));
    }
    low = std::max(low, after);
  }
  return choice;
}

}  // namespace

long double Bound::exact() const {
  return std::visit([](auto number) { return static_cast<long double>(number); }, value);
}

void NumberRange::limit_to_format(std::string_view format) {
  for (const int bits : {8, 16, 32, 64}) {
    const bool is_unsigned = format == fmt::format("uint{}", bits);
    if (!is_unsigned && format != fmt::format("int{}", bits)) continue;
    const std::int64_t most = std::numeric_limits<std::int64_t>::max() >> std::max(64 - bits - int{is_unsigned}, 0);
    const std::int64_t least = is_unsigned ? 0 : -most - 1;
    const auto asks_more = [&](const Bound& bound) {
      const Fixed limit = innermost(bound, 0);
      return bound.is_upper ? limit < least : limit > most;
    };
    if (std::ranges::none_of(bounds, asks_more))
      bounds.insert(bounds.end(), {{least, false, false}, {most, true, false}});
  }
}

Rule json_number(Grammar& grammar, const NumberRange& range, CompileBudget& budget) {
  const bool are_whole =
      std::ranges::all_of(range.divisors, [](double divisor) { return divisor == std::trunc(divisor); });
  const int decimals = are_whole && (range.is_integer || !range.divisors.empty()) ? 0 : kDecimals;
  const Fixed one = power_of_ten(decimals);
  Fixed step = common_step(range.divisors, decimals, range.is_integer ? one : 1);
  // Beyond 2^53, a validator that reads doubles sees another number.
  Fixed high = (step == 1 ? std::numeric_limits<std::int64_t>::max() : Fixed{1} << 53) * one;
  Fixed low = -high;
  for (const Bound& bound : range.bounds) {
    if (bound.is_upper) high = std::min(high, innermost(bound, decimals));
    if (!bound.is_upper) low = std::max(low, innermost(bound, decimals));
  }
  if (!are_whole) {
    while (std::min(one / common_divisor(step, one), (high - low) / step) > kMaxFractions) step *= 10;
    return signed_numbers(grammar, FractionalMultiples(grammar, range, step, budget), range, decimals, low, high);
  }
  const Rule number =
      signed_numbers(grammar, Magnitudes(grammar, decimals, decimals == 0 ? step : 1), range, decimals, low, high);
  if (decimals == 0 || !range.bounds.empty() || !range.excluded.empty()) return number;
  const Rule exponent = grammar.sequence({grammar.one_of("eE"), grammar.optional(grammar.one_of("+-")),
                                          grammar.repeat(grammar.byte_between('0', '9'), 1, 2)});
  return grammar.sequence({number, grammar.optional(exponent)});
}

bool is_surely_multiple(double value, double divisor) {
  return std::abs(value) < 0x1p53 && divides_as_decimal(value, divisor) && divides_as_double(value, divisor);
}

bool is_perhaps_multiple(double value, double divisor) {
  return std::abs(value) >= 0x1p53 || divides_as_decimal(value, divisor) || divides_as_double(value, divisor);
}

}  // namespace tarn::grammar
