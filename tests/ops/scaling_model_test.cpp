#include "ops/cpu/scaling_model.h"

#include <doctest/doctest.h>

#include "ops/cpu/isa.h"
#include "tests/ops/support.h"

namespace tarn::test {
namespace {

// A back end under a model whose clock moves only when it is told to.
struct ModelledRig {
  explicit ModelledRig(int threads) : model(threads, [this] { return now; }) { rig.backend->set_scaling_model(&model); }

  void run_tasks(const std::vector<double>& seconds) {
    rig.backend->parallel_for_on_host(std::ssize(seconds), [&](Index index) { now += seconds[index]; });
  }

  double now = 100;
  cpu::ScalingModel model;
  Rig rig{cpu::best_kernels(), 2};
};

}  // namespace

TEST_CASE("the scaling model charges an operation for its busiest thread") {
  const auto makespan = [](int threads, const std::vector<double>& seconds) {
    ModelledRig modelled(threads);
    modelled.model.start_step();
    modelled.run_tasks(seconds);
    modelled.model.finish_step();
    return modelled.model.median_step().makespan_seconds;
  };
  CHECK(makespan(1, {1, 2, 3}) == 6);
  CHECK(makespan(64, {1, 2, 3}) == 3);
  CHECK(makespan(16, std::vector<double>(64, 1)) == 4);
  CHECK(makespan(16, std::vector<double>(17, 1)) == 2);
  CHECK(makespan(2, {3, 1, 1, 1}) == 3);  // a thread that is free takes the next task
  CHECK(makespan(2, {1, 1, 1, 3}) == 4);
  CHECK(makespan(2, {9, 9, 1, 1, 1, 1, 1, 1}) == 18);  // the first claim is of two tasks
}

TEST_CASE("the scaling model counts a lone task as serial, and passes over a disturbed step") {
  ModelledRig modelled(4);
  for (const double disturbance : {0, 50, 0}) {
    modelled.now += 1000;  // between steps
    modelled.model.start_step();
    modelled.now += 1 + disturbance;
    modelled.run_tasks({5, 5, 5, 5 + disturbance});
    modelled.run_tasks({2});
    modelled.run_tasks({3, 3});
    modelled.now += 4;
    modelled.model.finish_step();
  }
  const cpu::ScalingModel::Step step = modelled.model.median_step();
  CHECK(step.serial_seconds == 1 + 2 + 4);
  CHECK(step.synchronizations == 2);
  CHECK(step.seconds_on_one_thread() == 7 + 20 + 6);
  CHECK(step.predicted_seconds() == 7 + 5 + 3 + 2 * cpu::ScalingModel::kSynchronizationSeconds);
}

}  // namespace tarn::test
