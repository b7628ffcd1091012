#pragma once

#include "app/commands/ab/analysis/comparison.h"

namespace tarn::ab {

// One page that needs no other file.
std::string as_html(const Comparison& comparison);

}  // namespace tarn::ab
