#pragma once

#include <span>
#include <vector>

namespace tarn {

double mean(std::span<const double> values);

// Of the mean of independent values. It is NaN for a single one.
double standard_error(std::span<const double> values);

double median(std::vector<double> values);

// Interpolates linearly between the two nearest ranks, as numpy does by default. There must be at least one value.
double percentile(std::vector<double> values, double percent);

struct Estimate {
  double value;
  double low;
  double high;
};

// The typical one of some positive values, with Tukey and McLaughlin's confidence interval for the 20% trimmed mean of
// their logarithms: a few rounds that something else disturbed neither move nor widen it. One value alone gives an
// interval from a thousandth to a thousand times, which is the widest.
Estimate trimmed_geometric_mean(std::span<const double> values, double confidence);

// The same of the ratios of a[i] to b[i].
Estimate paired_ratio(std::span<const double> a, std::span<const double> b, double confidence);

}  // namespace tarn
