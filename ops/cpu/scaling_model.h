#pragma once

#include <functional>
#include <vector>

#include "ops/cpu/thread_pool.h"

namespace tarn::cpu {

// Predicts how long a step would take on more threads than this machine has. It stands in for their thread pool: it
// runs the tasks one after another, times them, and deals them out to imaginary threads as ThreadPool would.
//
// It is a model and not a measurement: every core is as quick as this one, and none waits for memory any longer.
class ScalingModel {
 public:
  // What it is assumed to cost to hand out an operation's tasks, and to learn that they are done.
  static constexpr double kSynchronizationSeconds = 2e-6;

  struct Step {
    double serial_seconds = 0;    // outside the operations that have several tasks
    double task_seconds = 0;      // of all the tasks of those operations
    double makespan_seconds = 0;  // of each such operation's busiest thread
    Index synchronizations = 0;   // one for each such operation

    double seconds_on_one_thread() const { return serial_seconds + task_seconds; }
    double predicted_seconds() const {
      return serial_seconds + makespan_seconds + static_cast<double>(synchronizations) * kSynchronizationSeconds;
    }
  };

  // `clock` tells the time in seconds.
  ScalingModel(int threads, std::function<double()> clock) : clock_(std::move(clock)), busy_seconds_(threads) {}

  int threads() const { return static_cast<int>(busy_seconds_.size()); }

  void start_step();
  void parallel_for(Index count, ThreadPool::Task task);
  void finish_step();

  // The median of each figure over the finished steps, of which there must be one. Interrupts do not move it.
  Step median_step() const;

 private:
  double lap();

  std::function<double()> clock_;
  double lap_start_ = 0;
  std::vector<double> busy_seconds_;  // of each thread, in the current operation
  Step current_;
  std::vector<Step> steps_;
};

}  // namespace tarn::cpu
