#include "ops/cpu/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <vector>

#include "core/error.h"
#include "core/os/cpu_features.h"

namespace tarn::cpu {

extern const Kernels scalar_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx_vnni_kernels;
extern const Kernels avx512bw_kernels;
extern const Kernels avx512_kernels;
extern const Kernels neon_kernels;

namespace {

#if defined(__x86_64__)
// Not every compiler can ask about it by name.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
}
#endif

std::vector<const Kernels*> detect() {
  std::vector<const Kernels*> tables = {&scalar_kernels};
#if defined(__x86_64__)
  // Every CPU with both of these also has F16C, which not every compiler can ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return tables;
  tables.push_back(&avx2_kernels);
  if (has_avx_vnni()) tables.push_back(&avx_vnni_kernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    tables.push_back(&avx512bw_kernels);
    if (__builtin_cpu_supports("avx512vnni")) tables.push_back(&avx512_kernels);
  }
#elif defined(__aarch64__)
  if (cpu_has_dotprod()) tables.push_back(&neon_kernels);
#endif
  return tables;
}

}  // namespace

std::span<const Kernels* const> supported_kernels() {
  static const std::vector<const Kernels*> tables = detect();
  return tables;
}

const Kernels& find_kernels(std::string_view isa) {
  for (const Kernels* kernels : supported_kernels()) {
    if (kernels->isa == isa) return *kernels;
  }
  const std::string choices = list_names(supported_kernels(), &Kernels::isa);
  constexpr std::array<std::string_view, 5> kElsewhere = {"avx2", "avx-vnni", "avx512bw", "avx512", "neon"};
  if (std::find(kElsewhere.begin(), kElsewhere.end(), isa) == kElsewhere.end()) {
    throw UsageError(fmt::format("'{}' is unknown", isa), fmt::format("choose from {}", choices));
  }
  throw Error(fmt::format("{} is not available on this CPU", isa), fmt::format("choose from {}", choices),
              ErrorCode::kInstructionSet);
}

}  // namespace tarn::cpu
