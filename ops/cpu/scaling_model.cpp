#include "ops/cpu/scaling_model.h"

#include <algorithm>

#include "core/statistics.h"

namespace tarn::cpu {

void ScalingModel::start_step() {
  current_ = {};
  lap();
}

void ScalingModel::parallel_for(Index count, ThreadPool::Task task) {
  current_.serial_seconds += lap();
  std::ranges::fill(busy_seconds_, 0);
  for (Index index = 0; index < count;) {
    const auto thread = static_cast<int>(std::ranges::min_element(busy_seconds_) - busy_seconds_.begin());
    const Index end = index + ThreadPool::claim_size(count - index, threads());
    lap();  // the model's own work is no part of the step
    for (; index < end; ++index) task(index, thread);
    const double seconds = lap();
    busy_seconds_[thread] += seconds;
    current_.task_seconds += seconds;
  }
  current_.makespan_seconds += std::ranges::max(busy_seconds_);
  ++current_.synchronizations;
  lap();
}

void ScalingModel::finish_step() {
  current_.serial_seconds += lap();
  steps_.push_back(current_);
}

ScalingModel::Step ScalingModel::median_step() const {
  const auto median_of = [&](auto figure) {
    std::vector<double> values(steps_.size());
    std::ranges::transform(steps_, values.begin(), figure);
    return median(std::move(values));
  };
  return {median_of(&Step::serial_seconds), median_of(&Step::task_seconds), median_of(&Step::makespan_seconds),
          static_cast<Index>(median_of(&Step::synchronizations))};
}

double ScalingModel::lap() {
  const double now = clock_();
  return now - std::exchange(lap_start_, now);
}

}  // namespace tarn::cpu
