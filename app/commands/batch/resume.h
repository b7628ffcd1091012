#pragma once

#include "app/commands/batch/identity.h"
#include "app/commands/batch/job_stats.h"
#include "app/commands/batch/output/answers.h"

namespace tarn::batch {

// The earlier answers that are to be computed again.
struct Redo {
  bool truncated = false;
  bool failed = false;

  bool any() const { return truncated || failed; }
};

// Whether the earlier answers belong to this job and its input.
bool can_resume(const Identity& identity, const Source& source, Answers& earlier);

// Throws unless they do, with what differs. It counts the requests and the answers that are kept, and returns whether
// those are the first, in order.
bool resume(const Identity& identity, const Source& source, Redo redo, Answers& earlier, JobStats& stats);

}  // namespace tarn::batch
