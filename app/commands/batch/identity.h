#pragma once

#include "app/api/common/exchange.h"
#include "app/commands/batch/input/source.h"
#include "app/commands/batch/output/stamp.h"
#include "models/service/load_options.h"

namespace tarn::batch {

inline constexpr Index kDefaultNewTokens = 2048;

// A job's flags, as far as they shape its answers.
struct Job {
  const Model& model;
  LoadOptions load;
  api::RequestDefaults given;  // only the settings that flags have set
  bool is_raw;

  // With a batch's own seed, date and max_tokens where the flags leave them open.
  api::RequestDefaults defaults() const;
};

// What is the same for all requests of a job, and in all its runs and shards.
struct Identity {
  api::RequestDefaults defaults;
  Stamp stamp;
  std::optional<Stamp> earlier;  // with the details of a version 1 stamp too, if they could be found
};

// For Stamp::model. It reads every weight.
std::uint64_t model_checksum(const Job& job);

// The date is that of --date, else that of the `earlier` run, else that on which the first shard started, else today's.
Identity identify(const Job& job, std::uint64_t model, const SourceOptions& source, const std::string& output_path,
                  std::optional<Stamp> earlier);

}  // namespace tarn::batch
