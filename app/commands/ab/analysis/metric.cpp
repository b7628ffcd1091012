#include "app/commands/ab/analysis/metric.h"

#include <spdlog/fmt/fmt.h>

#include <cmath>

#include "core/units.h"

namespace tarn::ab {
namespace {

// The RSS hardly varies between rounds, so even the pages of a plug-in's code would be significant.
constexpr double kMinRssDifference = kMiB;

}  // namespace

std::string_view name_of(Metric metric) {
  constexpr auto kNames = std::to_array({"time", "p99 between tokens", "p99 to the first token", "idle RSS"});
  return kNames[static_cast<size_t>(metric)];
}

std::string format_value(Metric metric, double value) {
  return metric == Metric::kIdleRss ? format_bytes(static_cast<Index>(value)) : format_seconds(value);
}

std::string format_seconds(double seconds) {
  const auto with_unit = [](double value, std::string_view unit) {
    const int decimals = (value < 100 ? 1 : 0) + (value < 10 ? 1 : 0);
    return fmt::format("{:.{}f} {}", value, decimals, unit);
  };
  if (seconds < 1e-3) return with_unit(1e6 * seconds, "µs");
  return seconds < 1 ? with_unit(1e3 * seconds, "ms") : with_unit(seconds, "s");
}

Difference difference_of(Metric metric, const std::vector<double>& values, const std::vector<double>& against,
                         double confidence) {
  using enum Difference::Direction;
  const Estimate ratio = paired_ratio(values, against, confidence);
  if (metric == Metric::kIdleRss && std::abs(median(values) - median(against)) < kMinRssDifference)
    return {ratio, kTie};
  if (ratio.high < 1) return {ratio, kLess};
  return {ratio, ratio.low > 1 ? kMore : kTie};
}

std::string_view verdict_of(Metric metric, const Difference& difference) {
  const bool is_size = metric == Metric::kIdleRss;
  switch (difference.direction) {
    case Difference::Direction::kBaseline: return "baseline";
    case Difference::Direction::kLess: return is_size ? "smaller" : "faster";
    case Difference::Direction::kMore: return is_size ? "larger" : "slower";
    case Difference::Direction::kTie: break;
  }
  return "tie";
}

std::string_view displayed_verdict(Metric metric, const Difference& difference) {
  return difference.is_conclusive() ? verdict_of(metric, difference) : "inconclusive";
}

}  // namespace tarn::ab
