#pragma once

#include <array>
#include <string>

#include "core/statistics.h"

namespace tarn::ab {

inline constexpr double kConfidence = 0.95;

// What arms are compared on. Less is better in each.
enum class Metric { kTime, kTokenP99, kFirstTokenP99, kIdleRss };

inline constexpr std::array kMetrics = {Metric::kTime, Metric::kTokenP99, Metric::kFirstTokenP99, Metric::kIdleRss};

// "time", "p99 between tokens" and so on.
std::string_view name_of(Metric metric);
// A time or a size, with its unit.
std::string format_value(Metric metric, double value);
std::string format_seconds(double seconds);

// One arm against another, in one metric.
struct Difference {
  enum class Direction { kBaseline, kLess, kTie, kMore };

  Estimate ratio = {1, 1, 1};
  Direction direction = Direction::kBaseline;

  // False for a tie whose interval is too wide to exclude a difference of 5%.
  bool is_conclusive() const { return direction != Direction::kTie || (ratio.low > 0.95 && ratio.high < 1.05); }
};

// From their values, round by round.
Difference difference_of(Metric metric, const std::vector<double>& values, const std::vector<double>& against,
                         double confidence);

// "baseline", "tie", and "faster" or "slower", or for memory "smaller" or "larger".
std::string_view verdict_of(Metric metric, const Difference& difference);
// For people, a wide tie is "inconclusive".
std::string_view displayed_verdict(Metric metric, const Difference& difference);

}  // namespace tarn::ab
