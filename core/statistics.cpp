#include "core/statistics.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "core/basics.h"

namespace tarn {
namespace {

// The t within ±t of which Student's distribution has this probability.
double student_t_bound(double probability, Index degrees_of_freedom) {
  return quantile(boost::math::students_t(static_cast<double>(degrees_of_freedom)), (1 + probability) / 2);
}

}  // namespace

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double standard_error(std::span<const double> values) {
  if (values.size() < 2) return std::numeric_limits<double>::quiet_NaN();
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  const auto count = static_cast<double>(values.size());
  return std::sqrt(squares / (count * (count - 1)));
}

double median(std::vector<double> values) { return percentile(std::move(values), 50); }

double percentile(std::vector<double> values, double percent) {
  const double rank = percent / 100 * static_cast<double>(values.size() - 1);
  const double fraction = rank - std::floor(rank);
  const auto below = values.begin() + static_cast<Index>(rank);
  std::ranges::nth_element(values, below);
  if (fraction == 0 || std::isinf(*below)) return *below;
  return *below + fraction * (*std::min_element(below + 1, values.end()) - *below);
}

Estimate paired_ratio(std::span<const double> a, std::span<const double> b, double confidence) {
  std::vector<double> ratios(a.size());
  std::ranges::transform(a, b, ratios.begin(), std::divides());
  return trimmed_geometric_mean(ratios, confidence);
}

Estimate trimmed_geometric_mean(std::span<const double> values, double confidence) {
  constexpr Index kTrimmedPart = 5;  // a fifth, at each end
  std::vector<double> logs(values.size());
  std::ranges::transform(values, logs.begin(), [](double value) { return std::log(value); });
  std::ranges::sort(logs);
  const Index cut = std::ssize(logs) / kTrimmedPart;
  const Index kept = std::ssize(logs) - 2 * cut;
  const double centre = std::accumulate(logs.begin() + cut, logs.end() - cut, 0.0) / static_cast<double>(kept);

  double margin = std::log(1000);
  if (kept > 1) {
    std::fill_n(logs.begin(), cut, logs[cut]);
    std::fill_n(logs.rbegin(), cut, logs[cut + kept - 1]);
    const double error = standard_error(logs) / (1 - 2.0 / kTrimmedPart);
    margin = std::min(margin, student_t_bound(confidence, kept - 1) * error);
  }
  return {std::exp(centre), std::exp(centre - margin), std::exp(centre + margin)};
}

}  // namespace tarn
