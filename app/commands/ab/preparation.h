#pragma once

#include "app/commands/ab/analysis/comparison.h"
#include "app/commands/ab/arms.h"
#include "app/commands/ab/child.h"
#include "app/commands/ab/sample/sample.h"

namespace tarn::ab {

// How to take a sample of one arm.
struct SamplePlan {
  Invocation invocation;
  SampleSpec spec;
};

// Adds the arms and the subject to the comparison, and returns a plan for each arm. It also finds, once and not in
// every sample, whatever is wrong with an allocator, a model, the workload or the trace.
std::vector<SamplePlan> prepare(const AbFlags& flags, std::list<ArmSettings>& arms, Comparison& comparison);

}  // namespace tarn::ab
