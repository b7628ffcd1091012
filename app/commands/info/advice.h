#pragma once

#include <string>
#include <vector>

#include "app/cli/engine_flags.h"
#include "models/checkpoint/checkpoint.h"
#include "models/service/load_options.h"

namespace tarn::info {

// Flags with which a model fits.
struct Advice {
  std::vector<std::string> flags;
  std::string effect;  // what they cost
};

// For a load that needs more than `limit`. Each has been tried on the plan that loading follows.
std::vector<Advice> advise(const Checkpoint& checkpoint, const cli::EngineFlags& flags, const LoadOptions& load,
                           Index limit);

}  // namespace tarn::info
