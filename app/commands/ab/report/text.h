#pragma once

#include "app/commands/ab/analysis/comparison.h"

namespace tarn::ab {

// For a terminal: the tables, and last the recommendation.
std::string as_text(const Comparison& comparison);

}  // namespace tarn::ab
