#pragma once

#include <array>

#include "models/runtime/speculative/proposer.h"

namespace tarn {

// A running estimate of a decode step's time by its number of rows, which says what verifying a draft costs. Its unit
// is the time of a step of one row, which is tracked apart, so that the ratios outlast a growing context or a machine
// that becomes busy.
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

// A running estimate of the time that some work takes, in steps. The guess lasts only until it is first measured.
class RunningTime {
 public:
  explicit RunningTime(double guess) : value_(guess) {}

  void record(double measured);
  double value() const { return value_; }

 private:
  double value_;
  Index count_ = 0;
};

}  // namespace tarn
