#pragma once

#include <memory>

#include "alloc/memory/memory.h"
#include "ops/backend.h"
#include "ops/cpu/kernels/kernels.h"

namespace tarn::cpu {

// Results are the same, bit for bit, whatever the kernels, the threads and the memory.
std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads, Memory& memory);

}  // namespace tarn::cpu
