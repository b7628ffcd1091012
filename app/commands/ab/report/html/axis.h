#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tarn::ab::html {

enum class Quantity { kNumber, kSeconds, kBytes };

// Maps values to places along one side of a plot. Its ticks are few and short enough for a phone: the unit is in the
// title.
struct Axis {
  struct Tick {
    double value;
    std::string label;
  };

  double low = 0;
  double high = 1;
  bool is_logarithmic = false;
  std::string title = {};
  std::vector<Tick> ticks = {};

  static Axis from_zero(std::string_view name, Quantity quantity, double highest);
  // With a margin at both ends, and logarithmic if the values are far apart.
  static Axis around(std::string_view name, Quantity quantity, double lowest, double highest);

  // For a plot above another that has the labels.
  Axis without_labels() const;

  // From 0 at `low` to 1 at `high`. A value outside goes to the nearer end.
  double place(double value) const;
};

}  // namespace tarn::ab::html
