#pragma once

#include "app/commands/batch/identity.h"
#include "app/terminal/interrupt.h"

namespace tarn::batch {

// Reports each request that would fail, and counts the tokens, without loading the weights.
ExitStatus check(const Source& source, const Job& job, bool as_json);

}  // namespace tarn::batch
