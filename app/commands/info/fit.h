#pragma once

#include <string>
#include <vector>

#include "app/commands/info/advice.h"
#include "models/io/common/user_json.h"

namespace tarn::info {

// What loading would make of the memory limit, by the plan that loading follows.
struct Fit {
  enum class Verdict { kFits, kShorterContext, kWeightsOnDisk, kTooLarge };

  Verdict verdict = Verdict::kFits;
  Index context = 0;       // that it would get
  Index needed_bytes = 0;  // of the limit, for the whole context
  std::string summary;
  std::vector<Advice> advice;
};

Fit judge_fit(const Checkpoint& checkpoint, const cli::EngineFlags& flags, const LoadOptions& load);

OrderedJson fit_json(const Fit& fit);
std::string fit_text(const Fit& fit);

}  // namespace tarn::info
