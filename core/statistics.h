#pragma once

#include <span>
#include <vector>

#include "core/basics.h"

namespace tarn {

double median(std::vector<double> values);

// Interpolates linearly between the two nearest ranks, as numpy does by default. There must be at least one value.
double percentile(std::vector<double> values, double percent);

// The t within ±t of which Student's distribution has this probability.
double student_t_bound(double probability, Index degrees_of_freedom);

struct Estimate {
  double value;
  double low;
  double high;
};

// The typical ratio of a[i] to b[i], and its confidence interval. This is Tukey and McLaughlin's interval for the 20%
// trimmed mean of the logarithms: a few rounds that something else disturbed neither move nor widen it. One pair alone
// gives an interval from a thousandth to a thousand times, which is the widest.
Estimate paired_ratio(std::span<const double> a, std::span<const double> b, double confidence);

}  // namespace tarn
