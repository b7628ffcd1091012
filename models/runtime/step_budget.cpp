#include "models/runtime/step_budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tarn {
namespace {

// In seconds, for a model of kTypicalParameters on a few cores, and in the order of StepTimes::work_of().
constexpr std::array kTypicalCosts = {0.1, 0.02, 0.005, 1e-5, 5e-6};

// Variances of logarithms.
constexpr double kCostVariance = 1;      // of one cost around its typical share
constexpr double kMachineVariance = 25;  // of the shared factor, before anything is measured
constexpr double kMachineDrift = 1e-3;   // of that factor, from one step to the next
constexpr double kMeasurementVariance = 0.02;

constexpr double kFactorRetention = 0.9999;  // a cost that no step shows slowly returns to its typical share
constexpr double kOutlierDeviations = 2;     // the system may have paused the process
constexpr double kMinMeasuredSeconds = 1e-9;

// Each prompt that waits may add this many decode steps' time to a step. So one prompt barely disturbs a stream, and a
// queue of them gets chunks that are large enough for the kernels' full speed.
constexpr double kDecodeStepsPerPrompt = 2.25;
constexpr Index kMaxPromptsCounted = 4;

// No step is longer than this, since newcomers, cancellations and signals are seen only between steps. A model so slow
// that it would mostly be reading its weights gets the time of several decode steps instead.
constexpr double kMaxStepSeconds = 1;
constexpr double kDecodeStepsInLongestStep = 8;

// Deep in a prompt, the first row pays for reading the KV cache, and the second costs much less.
constexpr Index kMinChunkRows = 2;

// Beyond 16 rows, GEMM works in tiles of 4 or 6, and a partial tile takes nearly as long as a whole one.
Index in_whole_tiles(Index rows) {
  const Index tile = rows >= 48 ? 12 : 4;
  return rows <= 16 ? rows : rows / tile * tile;
}

template <size_t kSize>
double inner_product(const std::array<double, kSize>& a, const std::array<double, kSize>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

StepTimes::StepTimes(const KvLayout& layout, double relative_cost) : layout_(layout), costs_(kTypicalCosts) {
  log_factors_[kCosts] = std::log(relative_cost);
  for (double& cost : costs_) cost *= relative_cost;
  for (size_t i = 0; i < kCosts; ++i) covariance_[i][i] = kCostVariance;
  covariance_[kCosts][kCosts] = kMachineVariance;
}

// The mean over the layers.
double StepTimes::keys_at(double position) const {
  const double sliding =
      static_cast<double>(layout_.sliding_layers) / static_cast<double>(std::max<Index>(layout_.layers, 1));
  return std::lerp(position, std::min(position, static_cast<double>(layout_.window)), sliding);
}

StepTimes::PerCost StepTimes::work_of(const RunSize& run) const {
  const Index end = run.first_position + run.rows;
  const auto rows = static_cast<double>(run.rows);
  const auto logit_rows = static_cast<double>(std::clamp<Index>(end - run.first_logit_position, 0, run.rows));
  return {0, rows, logit_rows, keys_at(static_cast<double>(end)), rows * keys_at(static_cast<double>(end) - rows / 2)};
}

double StepTimes::added_seconds(const RunSize& run) const { return inner_product(costs_, work_of(run)); }

void StepTimes::record(std::span<const RunSize> runs, double seconds) {
  PerCost work = {1};
  for (const RunSize& run : runs) std::ranges::transform(work, work_of(run), work.begin(), std::plus());
  const double expected = inner_product(costs_, work);
  State gradient = {};  // of the logarithm of the step's time: each cost's share of it
  for (size_t i = 0; i < kCosts; ++i) gradient[i] = costs_[i] * work[i] / expected;
  gradient[kCosts] = 1;

  correct(gradient, std::log(std::max(seconds, kMinMeasuredSeconds) / expected));
  drift();
  for (size_t i = 0; i < kCosts; ++i) costs_[i] = kTypicalCosts[i] * std::exp(log_factors_[i] + log_factors_[kCosts]);
}

void StepTimes::correct(const State& gradient, double error) {
  State with_step = {};  // each factor's covariance with the step's time
  for (size_t i = 0; i <= kCosts; ++i) with_step[i] = inner_product(covariance_[i], gradient);
  const double variance = inner_product(with_step, gradient) + kMeasurementVariance;
  const double plausible = kOutlierDeviations * std::sqrt(variance);
  for (size_t i = 0; i <= kCosts; ++i) {
    log_factors_[i] += with_step[i] / variance * std::clamp(error, -plausible, plausible);
    for (size_t j = 0; j <= kCosts; ++j) covariance_[i][j] -= with_step[i] * with_step[j] / variance;
  }
}

void StepTimes::drift() {
  for (size_t i = 0; i < kCosts; ++i) {
    log_factors_[i] *= kFactorRetention;
    for (double& entry : covariance_[i]) entry *= kFactorRetention;
    for (State& row : covariance_) row[i] *= kFactorRetention;
    covariance_[i][i] += (1 - kFactorRetention * kFactorRetention) * kCostVariance;
  }
  covariance_[kCosts][kCosts] += kMachineDrift;
}

StepBudget::StepBudget(const StepTimes& times, std::span<const Stream> streams, Index prompts)
    : times_(times), seconds_(times.fixed_seconds()) {
  // A stream slows as it grows. Its reader is used to its first pace, so the prompts' time does not grow with it.
  double decode_step = seconds_;
  for (const auto& [run, prompt_size] : streams) {
    decode_step += times.added_seconds({prompt_size, 1, prompt_size});
    seconds_ += times.added_seconds(run);
    rows_ += run.rows;
  }
  const double added_steps = kDecodeStepsPerPrompt * static_cast<double>(std::min(prompts, kMaxPromptsCounted));
  limit_alone_ = std::max(kMaxStepSeconds, kDecodeStepsInLongestStep * seconds_);
  limit_shared_ = std::min(limit_alone_, seconds_ + added_steps * decode_step);
}

Index StepBudget::take(RunSize run) {
  if (is_spent_ || run.rows <= 0) return 0;
  const Index fitting = rows_within(run, (rows_ == 0 ? limit_alone_ : limit_shared_) - seconds_);
  if (fitting < run.rows) {
    is_spent_ = true;
    const Index fewest = has_prompt_ ? 0 : std::min(kMinChunkRows, run.rows);
    return std::max(in_whole_tiles(rows_ + fitting) - rows_, fewest);
  }
  seconds_ += times_.added_seconds(run);
  rows_ += run.rows;
  has_prompt_ = true;
  return run.rows;
}

Index StepBudget::rows_within(RunSize run, double seconds) const {
  Index fitting = 0;
  for (Index too_many = run.rows + 1; too_many - fitting > 1;) {
    run.rows = std::midpoint(fitting, too_many);
    (times_.added_seconds(run) <= seconds ? fitting : too_many) = run.rows;
  }
  return fitting;
}

}  // namespace tarn
