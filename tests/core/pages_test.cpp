#include "core/os/pages.h"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace tarn {
namespace {

// By the kernel's own account of this process's mappings.
bool is_advised_huge(const std::byte* address) {
  std::ifstream smaps("/proc/self/smaps");
  bool is_within = false;
  for (std::string line; std::getline(smaps, line);) {
    char* rest = nullptr;
    const auto begin = std::strtoull(line.c_str(), &rest, 16);
    const auto at = reinterpret_cast<std::uintptr_t>(address);
    if (*rest == '-') is_within = begin <= at && at < std::strtoull(rest + 1, nullptr, 16);
    if (is_within && line.starts_with("VmFlags:")) return line.find(" hg") != std::string::npos;
  }
  return false;
}

}  // namespace

TEST_CASE("huge pages are asked for only where they fit wholly") {
  constexpr Index kHuge = 2 * kMiB;
  auto* mapped = static_cast<std::byte*>(mmap(nullptr, 6 * kHuge, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::byte* aligned = mapped + (kHuge - reinterpret_cast<Index>(mapped) % kHuge);
  advise_huge_pages(aligned + kMiB, 2 * kHuge);
  CHECK(!is_advised_huge(aligned + kMiB));
  CHECK(!is_advised_huge(aligned + 2 * kHuge));
  // An emulator accepts the advice and ignores it.
  advise_huge_pages(aligned + 3 * kHuge, kHuge);
  WARN_MESSAGE(is_advised_huge(aligned + 3 * kHuge), "this system has no transparent huge pages");
  CHECK(is_advised_huge(aligned + kHuge) == is_advised_huge(aligned + 3 * kHuge));
  munmap(mapped, 6 * kHuge);
}

}  // namespace tarn
