#include "core/units.h"

#include <charconv>

#include "core/error.h"
#include "core/strings.h"

namespace tarn {

std::string format_bytes(Index bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; size >= 1024; size /= 1024) ++prefix;
  return fmt::format("{:.1f} {}iB", size, *prefix);
}

std::string count_of(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Index parse_bytes(std::string_view text) {
  double number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  const std::string unit = replace_all(ascii_lower({end, text.end()}), " ", "");
  double factor = unit.empty() || unit == "b" ? 1 : 0;
  double binary = 1;
  double decimal = 1;
  for (const char prefix : {'k', 'm', 'g', 't'}) {
    binary *= 1024;
    decimal *= 1000;
    if (!unit.starts_with(prefix)) continue;
    if (contains(std::array{"", "i", "ib"}, unit.substr(1))) factor = binary;
    if (unit.substr(1) == "b") factor = decimal;
  }
  if (failure == std::errc() && factor > 0 && number >= 0 && number * factor <= 0x1p56)
    return static_cast<Index>(number * factor);
  throw UsageError(fmt::format("'{}' is not a size", text), "write one like 512MiB, 1.5GiB or 8GB");
}

}  // namespace tarn
