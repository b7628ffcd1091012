#pragma once

#if defined(__aarch64__)
#include <sys/auxv.h>

// What only the kernel can tell about an Arm CPU. On x86, a program asks the CPU itself.
namespace tarn {

inline bool cpu_has_dotprod() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

}  // namespace tarn
#endif
