#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/basics.h"

// What this machine, and the container around this process, allow.
namespace tarn {

// Physical cores in the affinity mask, within the cgroup's CPU quota and what Slurm has allotted.
int usable_cores();

// The tightest CPU quota on a cgroup or its ancestors, in cores, rounded up. `membership` is the process's list of
// cgroups, and `mount` is where the hierarchy is mounted.
std::optional<int> cgroup_core_quota(const std::filesystem::path& membership, const std::filesystem::path& mount);

// What can be used without swapping, within the cgroup's limit.
Index available_memory();

// The least room left under the memory limit of a cgroup or its ancestors.
std::optional<Index> cgroup_memory_room(const std::filesystem::path& membership, const std::filesystem::path& mount);

Index page_faults();  // of this process so far
std::string cpu_name();
std::string system_name();  // the kernel and the C library, with their versions
Index peak_rss_bytes();
void reset_peak_rss();  // to the current size, where the kernel allows it
Index current_rss_bytes();

struct ResidentSet {
  Index bytes;
  Index anonymous_bytes;  // without the pages of files
};

// It leaves the heap alone, so that it can measure one.
ResidentSet resident_set();

}  // namespace tarn
