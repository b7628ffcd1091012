#include "models/text/jinja/numbers.h"

#include <charconv>
#include <cmath>

#include "core/strings.h"
#include "models/text/jinja/budget.h"

namespace tarn::jinja {
namespace {

// Without what Python allows and from_chars does not: spaces around it, a plus sign, and underscores within it.
std::string bare_digits(TextView text) {
  const std::string digits = ascii_lower(to_utf8(strip(text)));
  if (digits.starts_with('_') || digits.ends_with('_') || digits.starts_with("+-")) return "";
  return replace_all(digits, "_", "").substr(digits.starts_with('+'));
}

}  // namespace

std::optional<int64_t> parse_integer(TextView text, int64_t base) {
  if (base < 2 || base > 36) throw Error(fmt::format("the base {} is not supported", base));
  std::string digits = bare_digits(text);
  const char* prefix = base == 2 ? "0b" : base == 8 ? "0o" : base == 16 ? "0x" : nullptr;
  if (prefix && digits.size() > 2 && digits.starts_with(prefix)) digits.erase(0, 2);
  int64_t number = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, static_cast<int>(base));
  if (end != digits.data() + digits.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) throw Error(fmt::format("the integer {} does not fit in 64 bits", quote(text)));
  return number;
}

std::optional<double> parse_float(TextView text) {
  const std::string digits = bare_digits(text);
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (end != digits.data() + digits.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) throw Error(fmt::format("the number {} is out of range", quote(text)));
  return number;
}

int64_t to_integer(double number) {
  if (!(std::abs(number) < 0x1p63)) throw Error(fmt::format("the number {} does not fit in 64 bits", number));
  return static_cast<int64_t>(number);
}

}  // namespace tarn::jinja
