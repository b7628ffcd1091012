#pragma once

#include "app/commands/ab/sample/setting_flags.h"
#include "app/commands/ab/sample/workload.h"

// The child's side of a comparison: one arm, once.
namespace tarn::ab {

// What the parent sends on standard input. The child may be another build of tarn, which ignores what it does not know,
// so no field may be renamed or removed.
struct SampleSpec {
  std::string allocator;
  std::string model_path = {};
  Workload workload = {};
  bool records_timeline = false;  // and the rest of a Profile
  bool records_blocks = false;
  std::string trace_path = {};  // empty for no trace

  std::string serialize() const;
};

// Reads a SampleSpec, runs it on its model or on this trace, and prints the Sample.
void take_sample(SettingFlags& flags, const std::optional<std::string>& replayed_trace);

}  // namespace tarn::ab
