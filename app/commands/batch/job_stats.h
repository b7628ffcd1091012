#pragma once

#include <optional>

#include "app/commands/batch/label_counts.h"
#include "app/terminal/progress.h"
#include "app/terminal/streams.h"

namespace tarn::batch {

// A job's counts, for its progress bar and its summary.
class JobStats {
 public:
  explicit JobStats(LabelCounts counts) : labels(std::move(counts)) {}

  std::optional<Index> requests;  // unknown for a pipe
  Index done_before = 0;
  Index done = 0;    // in this run
  Index failed = 0;  // these three, in any run
  Index truncated = 0;
  LabelCounts labels;
  Index prompt_tokens = 0;
  Index cached_tokens = 0;
  Index completion_tokens = 0;
  Index unfinished_json = 0;       // answers under a schema that ran out of tokens
  Index unfinished_reasoning = 0;  // answers that ran out of tokens before they began

  void start() { clock_ = {}; }

  // A bar on a terminal, and elsewhere a line now and then.
  void show_progress();

  // A line that this run has written. The first few failures are logged.
  void add(const Outcome& outcome);

  void log_summary(bool is_finished);
  OrderedJson to_json() const;

 private:
  Stopwatch clock_;
  ProgressBar bar_;
  double next_report_ = 0;
  Index failures_logged_ = 0;
};

}  // namespace tarn::batch
