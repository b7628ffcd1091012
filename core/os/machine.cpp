#include "core/os/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <spdlog/fmt/fmt.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

#include "core/os/descriptor.h"
#include "core/strings.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

// The value of the first "key: value" line in one of the kernel's status files.
std::string status_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const size_t value = line.find_first_not_of(" \t:", key.size());
    return value == std::string::npos ? "" : line.substr(value);
  }
  return {};
}

Index status_bytes(const fs::path& path, std::string_view key) {
  return std::strtoll(status_field(path, key).c_str(), nullptr, 10) * 1024;
}

int physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string siblings =
        first_line(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<int> quota_of(const fs::path& group) {
  std::string limit = first_line(group / "cpu.max");  // version 2
  if (limit.empty()) limit = first_line(group / "cpu.cfs_quota_us") + " " + first_line(group / "cpu.cfs_period_us");
  Index quota = 0;
  Index period = 0;
  std::istringstream(limit) >> quota >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(ceil_div(quota, period));
}

// Version 2's name for each figure comes first. Files in the page cache can be dropped, so they do not count as used.
std::optional<Index> room_in(const fs::path& group) {
  const auto number = [](const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); };
  Index limit = PTRDIFF_MAX;
  // Above memory.high a process crawls. The last is version 1's word for parents that a container cannot see.
  for (const std::string& text : {first_line(group / "memory.max"), first_line(group / "memory.high"),
                                  first_line(group / "memory.limit_in_bytes"),
                                  status_field(group / "memory.stat", "hierarchical_memory_limit")}) {
    if (number(text) > 0) limit = std::min<Index>(limit, number(text));
  }
  if (limit == PTRDIFF_MAX) return std::nullopt;
  Index used = number(first_line(group / "memory.current") + first_line(group / "memory.usage_in_bytes"));
  for (const std::string key : {"active_file", "inactive_file"}) {
    const std::string with_children = status_field(group / "memory.stat", "total_" + key);
    used -= number(with_children.empty() ? status_field(group / "memory.stat", key) : with_children);
  }
  return std::max<Index>(limit - std::max<Index>(used, 0), 0);
}

template <class T>
std::optional<T> tightest_over_cgroups(const fs::path& membership, const fs::path& mount,
                                       std::optional<T> (*bound_of)(const fs::path&)) {
  std::optional<T> tightest;
  std::ifstream file(membership);
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      const std::optional<T> bound = bound_of(mount / controllers / path);
      if (bound && (!tightest || *bound < *tightest)) tightest = bound;
      if (path.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<int> cgroup_core_quota(const fs::path& membership, const fs::path& mount) {
  return tightest_over_cgroups(membership, mount, quota_of);
}

std::optional<Index> cgroup_memory_room(const fs::path& membership, const fs::path& mount) {
  return tightest_over_cgroups(membership, mount, room_in);
}

Index available_memory() {
  Index bytes = status_bytes("/proc/meminfo", "MemAvailable");
  if (bytes == 0) bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(bytes, cgroup_memory_room("/proc/self/cgroup", "/sys/fs/cgroup").value_or(bytes));
}

Index page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

int usable_cores() {
  // Slurm does not confine a task unless its site has asked for that.
  const int allotted = number_in<int>(environment("SLURM_CPUS_PER_TASK")).value_or(INT_MAX);
  const int cores = std::max(std::min(physical_cores(), allotted), 1);
  return std::min(cores, cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores));
}

std::string cpu_name() {
  const auto field = [](std::string_view key) { return status_field("/proc/cpuinfo", key); };
  const std::string part = field("CPU part");  // on Arm, Linux gives numbers and no name
  return part.empty() ? field("model name")
                      : fmt::format("Arm (implementer {}, part {})", field("CPU implementer"), part);
}

std::string system_name() {
  utsname kernel{};
  uname(&kernel);
  std::array<char, 64> library = {};
  confstr(_CS_GNU_LIBC_VERSION, library.data(), library.size());
  return fmt::format("{} {} on {}, {}", kernel.sysname, kernel.release, kernel.machine, library.data());
}

Index peak_rss_bytes() { return status_bytes("/proc/self/status", "VmHWM"); }
void reset_peak_rss() { std::ofstream("/proc/self/clear_refs") << 5; }
Index current_rss_bytes() { return resident_set().bytes; }

ResidentSet resident_set() {
  const Descriptor file(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text = {};
  if (read(file.get(), text.data(), text.size() - 1) <= 0) return {0, 0};
  std::array<Index, 3> pages = {};  // mapped, resident, and those of them that files back
  for (char* next = text.data(); Index & count : pages) count = std::strtoll(next, &next, 10);
  const Index page = sysconf(_SC_PAGESIZE);
  return {pages[1] * page, (pages[1] - pages[2]) * page};
}

}  // namespace tarn
