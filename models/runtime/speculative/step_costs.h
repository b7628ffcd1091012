#pragma once

#include <array>

#include "models/runtime/speculative/proposer.h"

namespace tarn {

// A running estimate of a step's time by its number of rows. Its unit is the time of a step of one row, which is
// tracked apart, so that the ratios outlast a growing context or a machine that becomes busy.
class StepCosts {
 public:
  void record(Index rows, double seconds);

  // Whether enough steps have been recorded for in_steps().
  bool has_unit() const { return steps_ >= kWarmUpSteps; }
  double in_steps(double seconds) const { return seconds / unit_seconds_; }

  // For up to kMaxSpeculativeRows. Sizes that have not been seen lately are taken from a line through the others.
  double of(Index rows) const;
  double per_row() const { return slope_; }

 private:
  // The first steps after a prefill fault their scratch in, so the quickest of these sets the unit.
  static constexpr Index kWarmUpSteps = 3;
  static constexpr double kTypicalSlope = 0.15;

  struct Average {
    double value = 0;
    double weight = 0;
  };

  void fit_slope();

  std::array<Average, kMaxSpeculativeRows + 1> by_rows_ = {};
  double slope_ = kTypicalSlope;
  double unit_seconds_ = 0;
  Index steps_ = 0;
};

// A measured time, or the nearest that is plausible: the system may have paused the process meanwhile.
inline double without_outlier(double measured, double expected) {
  return std::clamp(measured, expected / 1.5, expected * 1.5);
}

}  // namespace tarn
