#include "models/runtime/speculative/step_costs.h"

namespace tarn {
namespace {

constexpr double kCostDecay = 0.99;  // of a measurement's weight, with each step
constexpr double kLineWeight = 2;    // in measurements
constexpr double kUnitSmoothing = 0.2;
constexpr double kMinStepSeconds = 1e-9;

constexpr Index kRunningTimeWindow = 4;  // in measurements
constexpr double kMinRunningTime = 1e-4;

// A measured time, or the nearest that is plausible: the system may have paused the process meanwhile.
double without_outlier(double measured, double expected) {
  return std::clamp(measured, expected / 1.5, expected * 1.5);
}

}  // namespace

// The first measurement may include page faults, so a second that is quicker replaces it.
void RunningTime::record(double measured) {
  measured = std::max(measured, kMinRunningTime);
  if (++count_ <= 2) {
    value_ = count_ == 1 ? measured : std::min(value_, measured);
    return;
  }
  value_ += (without_outlier(measured, value_) - value_) / kRunningTimeWindow;
}

void StepCosts::record(Index rows, double seconds) {
  seconds = std::max(seconds, kMinStepSeconds);
  const double expected = of(rows);
  if (!has_unit()) {
    unit_seconds_ = steps_++ == 0 ? seconds / expected : std::min(unit_seconds_, seconds / expected);
    return;
  }
  const double cost = without_outlier(in_steps(seconds), expected);
  for (Average& average : by_rows_) average.weight *= kCostDecay;
  Average& own = by_rows_[rows];
  // A surprise says that the unit has changed only as far as this size's cost is already known.
  const double known = rows == 1 ? 1 : own.weight / (own.weight + 4 * kLineWeight);
  unit_seconds_ *= 1 + kUnitSmoothing * known * (cost / expected - 1);
  own.weight += 1;
  own.value += (cost - own.value) / own.weight;
  fit_slope();
}

double StepCosts::of(Index rows) const {
  if (rows == 1) return 1;
  const Average& own = by_rows_[rows];
  const double on_line = 1 + slope_ * static_cast<double>(rows - 1);
  return std::max(1.0, (own.weight * own.value + kLineWeight * on_line) / (own.weight + kLineWeight));
}

// Least squares through the step of one row, with the typical slope as a prior.
void StepCosts::fit_slope() {
  double products = kLineWeight * kTypicalSlope;
  double squares = kLineWeight;
  for (Index rows = 2; rows <= kMaxSpeculativeRows; ++rows) {
    const auto further = static_cast<double>(rows - 1);
    products += by_rows_[rows].weight * further * (by_rows_[rows].value - 1);
    squares += by_rows_[rows].weight * further * further;
  }
  slope_ = std::max(products / squares, 0.0);
}

}  // namespace tarn
