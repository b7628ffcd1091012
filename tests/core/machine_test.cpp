#include "core/os/machine.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>

namespace tarn {

TEST_CASE("the tightest cgroup limit wins; cores are rounded up, and cached files count as free") {
  const auto root = std::filesystem::temp_directory_path() / ("tarn-cgroup-" + std::to_string(getpid()));
  const auto put = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  };
  const auto quota = [&] { return cgroup_core_quota(root / "self", root).value_or(0); };

  put("self", "0::/pod/job");
  put("pod/job/cpu.max", "max 100000");
  CHECK(quota() == 0);
  put("pod/job/cpu.max", "800000 100000");
  CHECK(quota() == 8);
  put("pod/cpu.max", "250000 100000");
  CHECK(quota() == 3);

  put("pod/job/memory.max", "max");
  CHECK(!cgroup_memory_room(root / "self", root));
  put("pod/memory.max", "1000");
  put("pod/memory.current", "900");
  put("pod/memory.stat", "anon 400\ninactive_file 300\nactive_file 200");
  CHECK(cgroup_memory_room(root / "self", root) == 600);

  put("self", "5:memory:/old\n4:cpu,cpuacct:/old");
  put("cpu,cpuacct/old/cpu.cfs_period_us", "100000");
  put("cpu,cpuacct/old/cpu.cfs_quota_us", "-1");
  CHECK(quota() == 0);
  put("cpu,cpuacct/old/cpu.cfs_quota_us", "50000");
  CHECK(quota() == 1);
  put("memory/old/memory.limit_in_bytes", "1000");
  put("memory/old/memory.usage_in_bytes", "900");
  put("memory/old/memory.stat", "inactive_file 1\ntotal_inactive_file 50");
  CHECK(cgroup_memory_room(root / "self", root) == 150);
  put("memory/old/memory.stat", "hierarchical_memory_limit 950");
  CHECK(cgroup_memory_room(root / "self", root) == 50);
  std::filesystem::remove_all(root);
}

}  // namespace tarn
