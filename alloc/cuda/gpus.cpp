#include "alloc/cuda/gpus.h"

#include "alloc/cuda/gpu.h"
#include "core/error.h"

namespace tarn::cuda {
namespace {

constexpr int kMinCapability = 75;  // the first with an int8 matrix instruction

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  if (status == cudaSuccess || status == cudaErrorNoDevice)
    throw Error("there is no CUDA device", "check nvidia-smi and CUDA_VISIBLE_DEVICES, or run on the CPU");
  if (status != cudaErrorInsufficientDriver && status != cudaErrorStubLibrary) {
    throw Error(fmt::format("the CUDA driver does not start: {}", cudaGetErrorString(status)),
                "check nvidia-smi, or run on the CPU");
  }
  // A driver that is missing and one that is too old give the same status.
  int version = 0;
  if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
    throw Error("there is no CUDA driver", "install NVIDIA's, or run on the CPU");
  throw Error(fmt::format("the CUDA driver is for CUDA {}.{}, and this build needs {}", version / 1000,
                          version % 1000 / 10, CUDART_VERSION / 1000),
              "upgrade it, or run on the CPU");
}

GpuInfo info_of(int index) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    TARN_CHECK(cudaDeviceGetAttribute(&value, which, index));
    return Index{value};
  };
  cudaDeviceProp properties{};
  TARN_CHECK(cudaGetDeviceProperties(&properties, index));
  // The clock is in kilohertz, and both of its edges carry data.
  const Index bandwidth = 2000 * attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  return {properties.name, 10 * properties.major + properties.minor, static_cast<Index>(properties.totalGlobalMem),
          bandwidth, attribute(cudaDevAttrMemoryPoolsSupported) != 0};
}

}  // namespace

std::vector<GpuInfo> list_gpus() {
  std::vector<GpuInfo> gpus(count_gpus());
  for (int index = 0; GpuInfo & gpu : gpus) gpu = info_of(index++);
  return gpus;
}

GpuInfo usable_gpu(int index) {
  if (const int count = count_gpus(); index >= count)
    throw Error(fmt::format("there is no CUDA device {}", index), fmt::format("the last is cuda:{}", count - 1),
                ErrorCode::kDevice);
  GpuInfo info = info_of(index);
  if (info.capability < kMinCapability) {
    throw Error(fmt::format("the CUDA device {} has compute capability {}.{}, and tarn needs 7.5 or later", info.name,
                            info.capability / 10, info.capability % 10),
                "run on the CPU");
  }
  return info;
}

std::shared_ptr<Device> open_gpu(int index) { return std::make_shared<Gpu>(index, usable_gpu(index)); }

}  // namespace tarn::cuda
