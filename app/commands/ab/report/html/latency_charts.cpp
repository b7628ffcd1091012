#include <algorithm>
#include <cmath>
#include <limits>

#include "app/commands/ab/report/html/charts.h"
#include "app/commands/ab/report/html/plot.h"
#include "core/error.h"

namespace tarn::ab::html {
namespace {

// The latencies of all rounds by percentile. x counts its nines: it is 1 at p90 and 2 at p99, which spreads out the
// tail. The last step is the maximum.
std::vector<Point> percentile_curve(const Arm& arm, Latencies latencies) {
  constexpr int kSteps = 150;
  std::vector<double> sorted;
  for (const Sample& sample : arm.samples) {
    sorted.insert(sorted.end(), (sample.*latencies).begin(), (sample.*latencies).end());
  }
  if (sorted.empty()) return {};
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(sorted.size());
  std::vector<Point> curve;
  for (int step = 0; step <= kSteps; ++step) {
    const double remaining = std::round(std::pow(count, 1 - static_cast<double>(step) / kSteps));
    curve.push_back({std::log10(count / remaining), sorted[static_cast<size_t>(count - remaining)]});
  }
  curve.push_back({std::log10(2 * count), sorted.back()});
  return curve;
}

Axis percentile_axis(double nines) {
  Axis axis = {.high = std::max(nines, 1.0), .title = "percentile", .ticks = {{std::log10(2), "50"}}};
  for (int i = 1; i <= axis.high; ++i) {
    // Longer labels would run into each other.
    const std::string label = i > 5 ? "" : fmt::format("{:g}", 100 - 100 * std::pow(10, -i));
    axis.ticks.push_back({static_cast<double>(i), label});
  }
  return axis;
}

std::string latency_figure(const std::vector<Series>& series, Latencies latencies, std::string_view title) {
  std::vector<Series> shown;
  std::vector<Curve> curves;
  double nines = 0;
  double lowest = std::numeric_limits<double>::max();
  double highest = 0;
  for (const Series& one : series) {
    std::vector<Point> points = percentile_curve(*one.arm, latencies);
    if (points.empty()) continue;
    nines = std::max(nines, points.back().x);
    highest = std::max(highest, points.back().y);
    // The tokens of an accepted draft come at once, and a logarithmic axis has no zero.
    const auto first = std::ranges::upper_bound(points, 1e-6, {}, &Point::y);
    if (first != points.end()) lowest = std::min(lowest, first->y);
    shown.push_back(one);
    curves.push_back({one, std::move(points)});
  }
  if (curves.empty()) return {};
  Plot plot(percentile_axis(nines), Axis::around("latency", Quantity::kSeconds, std::min(lowest, highest), highest));
  plot.lettered_steps(curves);
  return figure(title, plot.svg(260, fmt::format("{}: latency by percentile", title)) + legend(shown));
}

}  // namespace

std::string latency_charts(const std::vector<Series>& series) {
  return section("Latency distributions",
                 "The latencies of all rounds together; lower is better. The axis stretches the tail, and each curve "
                 "ends at its arm's longest wait.",
                 columns(latency_figure(series, &Sample::token_seconds, "Between tokens") +
                         latency_figure(series, &Sample::first_token_seconds, "To the first token")));
}

}  // namespace tarn::ab::html
