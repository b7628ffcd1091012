#pragma once

#include <span>
#include <string_view>

#include "ops/cpu/kernels/kernels.h"

namespace tarn::cpu {

// The kernel tables that this CPU can run, from the slowest to the fastest.
std::span<const Kernels* const> supported_kernels();

inline const Kernels& best_kernels() { return *supported_kernels().back(); }

// By the name of its instruction set.
const Kernels& find_kernels(std::string_view isa);

}  // namespace tarn::cpu
