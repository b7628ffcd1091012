#pragma once

#include "app/commands/ab/preparation.h"

namespace tarn::ab {

// Takes the samples of the comparison's arms, each by its recipe, and judges them.
void run_rounds(const AbFlags& flags, const std::vector<Recipe>& recipes, Comparison& comparison);

}  // namespace tarn::ab
