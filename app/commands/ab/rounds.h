#pragma once

#include "app/commands/ab/preparation.h"

namespace tarn::ab {

// Takes the samples of the comparison's arms, each by its plan, and judges them.
void run_rounds(const AbFlags& flags, const std::vector<SamplePlan>& plans, Comparison& comparison);

}  // namespace tarn::ab
