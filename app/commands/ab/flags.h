#pragma once

#include "app/cli/common_flags.h"
#include "app/cli/text_flags.h"
#include "app/commands/ab/sample/setting_flags.h"
#include "app/commands/ab/sample/workload.h"
#include "app/commands/batch/input/flags.h"

namespace tarn::ab {

// When to stop sampling.
struct Limits {
  std::optional<Index> rounds;
  double seconds = 60;
  double sample_seconds = 600;
};

struct AbFlags {
  void define(const cli::Flags& flags);

  cli::CommonFlags common;
  SettingFlags setting;                 // that the arms share
  std::vector<std::string> allocators;  // not yet parsed: a sample must load no library but its own
  std::vector<std::string> arms;

  WorkloadOptions workload;
  cli::TextFlags text;
  batch::InputFlags batch_file;
  std::optional<std::string> replay;

  Limits limits;
  std::optional<std::string> trace;
  std::optional<std::string> html;
  std::optional<std::string> csv;
  bool is_sample = false;
};

}  // namespace tarn::ab
