#include "app/commands/batch/input/shard.h"

#include "core/error.h"
#include "core/strings.h"

namespace tarn::batch {
namespace {

Shard from_slurm() {
  const auto variable = [](const char* name, std::optional<int> fallback = {}) -> Index {
    const std::string full_name = fmt::format("SLURM_ARRAY_TASK_{}", name);
    const std::optional<int> value = number_in<int>(environment(full_name.c_str()));
    if (!value && !fallback)
      throw UsageError(fmt::format("{} is not set", full_name), "submit the job with sbatch --array, or give I/N");
    return value ? *value : *fallback;
  };
  const Index id = variable("ID");
  const Index count = variable("COUNT");
  const Index first = variable("MIN", 0);
  const Index step = std::max<Index>(variable("STEP", 1), 1);
  const Index last = first + (count - 1) * step;
  if (variable("MAX", last) != last || id < first || id > last)
    throw UsageError("the array's tasks are not evenly spaced", "submit a range such as --array=0-7, or give I/N");
  // Slurm does not tell of the array that these tasks were first a part of.
  if (first > 1)
    throw UsageError(fmt::format("the array starts at {}, so it may be part of a larger one", first),
                     "submit all of it, or give I/N");
  return {(id - first) / step, count};
}

}  // namespace

Shard Shard::parse(const std::string& text) {
  if (text == "slurm") return from_slurm();
  const std::vector<std::string_view> parts = split(text, '/');
  const Shard shard = {number_in<int>(parts.front()).value_or(-1), number_in<int>(parts.back()).value_or(0)};
  if (parts.size() != 2 || shard.index < 0 || shard.index >= shard.count)
    throw UsageError(fmt::format("'{}' will not do", text), "give I/N with I from 0 to N-1, such as 0/4, or slurm");
  return shard;
}

}  // namespace tarn::batch
