#include "core/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace tarn {
namespace {

// The probability within ±t, where t = sqrt(degrees) * tan(angle). For whole degrees it is a finite series.
double student_t_probability(double angle, Index degrees) {
  const double cos = std::cos(angle);
  double sum = 0;
  double term = degrees % 2 == 0 ? 1 : cos;
  for (Index power = degrees % 2; power <= degrees - 2; power += 2) {
    sum += term;
    term *= cos * cos * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  return degrees % 2 == 0 ? std::sin(angle) * sum : (angle + std::sin(angle) * sum) * 2 / std::numbers::pi;
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double percentile(std::vector<double> values, double percent) {
  const double rank = percent / 100 * static_cast<double>(values.size() - 1);
  const double fraction = rank - std::floor(rank);
  const auto below = values.begin() + static_cast<Index>(rank);
  std::ranges::nth_element(values, below);
  if (fraction == 0) return *below;
  return *below + fraction * (*std::min_element(below + 1, values.end()) - *below);
}

double student_t_bound(double probability, Index degrees_of_freedom) {
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int i = 0; i < 60; ++i) {
    const double middle = (low + high) / 2;
    (student_t_probability(middle, degrees_of_freedom) < probability ? low : high) = middle;
  }
  return std::sqrt(degrees_of_freedom) * std::tan(low);
}

Estimate paired_ratio(std::span<const double> a, std::span<const double> b, double confidence) {
  std::vector<double> logs(a.size());
  std::ranges::transform(a, b, logs.begin(), [](double x, double y) { return std::log(x / y); });
  std::ranges::sort(logs);
  const Index cut = std::ssize(logs) / 5;
  const Index kept = std::ssize(logs) - 2 * cut;
  const double centre = std::accumulate(logs.begin() + cut, logs.end() - cut, 0.0) / static_cast<double>(kept);

  double margin = std::log(1000);
  if (kept > 1) {
    std::fill_n(logs.begin(), cut, logs[cut]);
    std::fill_n(logs.rbegin(), cut, logs[cut + kept - 1]);
    const double mean = std::accumulate(logs.begin(), logs.end(), 0.0) / static_cast<double>(logs.size());
    double squares = 0;
    for (const double log : logs) squares += (log - mean) * (log - mean);
    const double error = std::sqrt(squares / static_cast<double>(kept * (kept - 1)));
    margin = std::min(margin, student_t_bound(confidence, kept - 1) * error);
  }
  return {std::exp(centre), std::exp(centre - margin), std::exp(centre + margin)};
}

}  // namespace tarn
