#pragma once

#include "app/cli/draft_flags.h"
#include "app/cli/engine_flags.h"

namespace tarn::ab {

// How an arm runs its model. The comparison passes these flags on to each sample.
struct SettingFlags {
  void define(const cli::Flags& flags) {
    drafts.define(flags, /*is_on_by_default=*/false);
    engine.parallel = 4;
    engine.define(flags);
  }

  cli::DraftFlags drafts;
  cli::EngineFlags engine;
};

}  // namespace tarn::ab
