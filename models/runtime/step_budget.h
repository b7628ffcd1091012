#pragma once

#include <array>
#include <span>

#include "core/basics.h"
#include "ops/kv_layout.h"

// Chunked prefill with a budget of time in place of tokens: how much of a prompt fits into a step without stalling the
// sequences that are decoding.
namespace tarn {

// Of the model whose costs are taken as typical.
inline constexpr double kTypicalParameters = 3e9;

// What one sequence adds to a step, as far as that decides the step's time.
struct RunSize {
  Index first_position;
  Index rows;
  Index first_logit_position;  // the rows from this one on need logits
};

// A running estimate of a step's time, as a sum of costs: for the step itself, for each row, for each row of logits,
// for each key that is read, and for each key that a row attends to. It is an extended Kalman filter over their
// logarithms, so no cost turns negative. A factor that they share takes up a machine that becomes busy.
class StepTimes {
 public:
  explicit StepTimes(const KvLayout& layout, double relative_cost = 1);

  void record(std::span<const RunSize> runs, double seconds);

  double fixed_seconds() const { return costs_[0]; }
  double added_seconds(const RunSize& run) const;

 private:
  static constexpr size_t kCosts = 5;
  using PerCost = std::array<double, kCosts>;
  using State = std::array<double, kCosts + 1>;  // the shared factor comes last

  PerCost work_of(const RunSize& run) const;
  double keys_at(double position) const;
  void drift();
  void correct(const State& gradient, double error);

  KvLayout layout_;
  State log_factors_ = {};  // over typical costs
  std::array<State, kCosts + 1> covariance_ = {};
  PerCost costs_;  // in seconds
};

// Deals out the time of one step to prompts, in the order in which they ask.
class StepBudget {
 public:
  // A sequence that is decoding.
  struct Stream {
    RunSize run;
    Index prompt_size;
  };

  // The step has the streams' runs, and this many other sequences wait for their first token.
  StepBudget(const StepTimes& times, std::span<const Stream> streams, Index prompts);

  // Returns how many of the run's rows to compute. The first prompt always gets some.
  Index take(RunSize run);

 private:
  Index rows_within(RunSize run, double seconds) const;

  const StepTimes& times_;
  double seconds_;  // of the step so far
  Index rows_ = 0;
  double limit_alone_;   // for a prompt that has the step to itself
  double limit_shared_;  // where its rows delay the tokens of others
  bool has_prompt_ = false;
  bool is_spent_ = false;
};

}  // namespace tarn
