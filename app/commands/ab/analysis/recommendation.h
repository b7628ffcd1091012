#pragma once

#include "app/commands/ab/analysis/comparison.h"

namespace tarn::ab {

// What a judged comparison comes to, in plain sentences.
struct Recommendation {
  const Arm* winner = nullptr;          // null if the evidence favours none
  std::string conclusion;               // the advice and its reason
  std::vector<std::string> notes = {};  // what else differs, or could not be told
};

Recommendation recommend(const Comparison& comparison);

}  // namespace tarn::ab
