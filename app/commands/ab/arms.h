#pragma once

#include <list>

#include "app/cli/command.h"
#include "app/commands/ab/flags.h"
#include "core/os/process.h"

// From --arm and --allocator to each arm's settings.
namespace tarn::ab {

struct ArmSettings {
  std::string name;  // as it was given
  std::string model;
  std::string allocator{kDefaultAllocator};
  std::optional<std::string> binary;  // another build of tarn
  SettingFlags flags;                 // settled
  std::vector<std::string> words;     // the same, for a sample's command line

  std::string program() const { return binary.value_or(own_executable()); }
};

struct ArmList {
  std::list<ArmSettings> arms;
  std::optional<std::string> why_no_cuda_pool;  // among the default arms
};

// An arm's own flags override those on the command line. Throws a UsageError.
ArmList parse_arms(const AbFlags& flags, const cli::GivenFlags& given);

}  // namespace tarn::ab
