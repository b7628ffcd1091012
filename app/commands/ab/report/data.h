#pragma once

#include "app/commands/ab/analysis/comparison.h"

// A judged comparison, for programs and spreadsheets.
namespace tarn::ab {

OrderedJson as_json(const Comparison& comparison);

// A row for each arm.
std::string as_csv(const Comparison& comparison);

}  // namespace tarn::ab
