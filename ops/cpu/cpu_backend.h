#pragma once

#include <memory>

#include "ops/backend_factory.h"
#include "ops/cpu/kernels/kernels.h"

namespace tarn::cpu {

// Results are the same, bit for bit, whatever the kernels, the threads and the memory.
std::shared_ptr<const BackendFactory> make_backend_factory(const Kernels& kernels, int threads);

}  // namespace tarn::cpu
