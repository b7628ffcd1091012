#pragma once

#include "app/commands/batch/stamp.h"
#include "app/prompter.h"

namespace tarn::batch {

// What is the same for all requests of a job, and in all its runs and shards.
struct Identity {
  Settings settings;  // with a seed, a date and max_tokens
  Stamp stamp;
};

// The flags' settings, and for those that they leave open, a batch's own.
Settings job_settings(const Options& options);

// The date is that of --date, else that of the `earlier` run, else that on which the first shard started, else today's.
Identity identify(const Options& options, const Checkpoint& checkpoint, const EngineOptions& limits, Prompter& prompter,
                  const std::string& output_path, const std::optional<Stamp>& earlier);

}  // namespace tarn::batch
