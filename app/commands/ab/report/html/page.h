#pragma once

#include <string>

#include "app/commands/ab/analysis/comparison.h"

namespace tarn::ab {

// A judged comparison as one page, which has no scripts and loads nothing.
std::string as_html(const Comparison& comparison);

}  // namespace tarn::ab
