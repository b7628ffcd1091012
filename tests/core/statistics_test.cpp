#include "core/statistics.h"

#include <doctest/doctest.h>

#include <cmath>

namespace tarn {

TEST_CASE("a percentile lies between the two nearest ranks") {
  const std::vector<double> values = {40, 10, 100, 20, 30};
  CHECK(percentile(values, 0) == 10);
  CHECK(percentile(values, 50) == 30);
  CHECK(percentile(values, 62.5) == 35);
  CHECK(percentile(values, 99) == doctest::Approx(97.6));
  CHECK(percentile(values, 100) == 100);
  CHECK(percentile({7}, 99) == 7);
  CHECK(std::isinf(percentile({1, HUGE_VAL, HUGE_VAL}, 99)));
}

TEST_CASE("a ratio's interval, worked by hand") {
  // The logarithms -9, 0.1, 0.2, 0.3 and 7 are winsorized to 0.1, 0.1, 0.2, 0.3 and 0.3, whose squares about their
  // mean come to 0.04. Three are kept.
  const std::vector<double> a = {std::exp(0.3), std::exp(-9), std::exp(7), std::exp(0.1), std::exp(0.2)};
  const Estimate ratio = paired_ratio(a, std::vector<double>(5, 1), 0.95);
  CHECK(std::log(ratio.value) == doctest::Approx(0.2));
  CHECK(std::log(ratio.high) == doctest::Approx(0.2 + 4.303 * std::sqrt(0.04 / 4 / 5) / 0.6).epsilon(1e-4));
  CHECK(paired_ratio(std::vector{2.0}, std::vector{1.0}, 0.95).low < 0.01);
  CHECK(median({4, 1, 3, 2}) == 2.5);
}

}  // namespace tarn
