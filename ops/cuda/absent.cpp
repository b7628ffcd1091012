// Stubs for a build without CUDA.

#include "alloc/cuda/gpus.h"
#include "core/error.h"
#include "ops/cuda/cuda_backend.h"

namespace tarn::cuda {
namespace {

Error absence() {
  return Error("this build has no CUDA back end",
               "build tarn afresh where nvcc 12 or later is found, or run on the CPU");
}

}  // namespace

std::vector<GpuInfo> list_gpus() { throw absence(); }
GpuInfo usable_gpu(int /*index*/) { throw absence(); }
std::shared_ptr<Device> open_gpu(int /*index*/) { throw absence(); }

std::shared_ptr<const BackendFactory> make_backend_factory(const cpu::Kernels& /*kernels*/, int /*threads*/,
                                                           const GraphOptions& /*graphs*/) {
  throw absence();
}

}  // namespace tarn::cuda
