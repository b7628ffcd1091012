#pragma once

#include <memory>

#include "ops/backend_factory.h"

namespace tarn::cuda {

// Runs these kernels on small, fixed inputs, and throws unless the CPU gets nearly the same results. A wrong kernel
// would otherwise show only as fluent nonsense.
void self_test(const BackendFactory& factory, const std::shared_ptr<Device>& gpu, const KernelUse& use);

}  // namespace tarn::cuda
