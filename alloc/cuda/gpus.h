#pragma once

#include <vector>

#include "alloc/device.h"

// Finding and opening GPUs, without CUDA's headers. A build without CUDA has these functions too, and they throw.
namespace tarn::cuda {

struct GpuInfo {
  std::string name;
  int capability;  // 86 for 8.6
  Index memory_bytes;
  Index bytes_per_second;  // the theoretical memory bandwidth
  bool has_pools;
};

// Returns at least one GPU, or throws an Error that says what is missing. It allocates none of their memory.
std::vector<GpuInfo> list_gpus();

// Throws if there is no such GPU, or tarn cannot use it.
GpuInfo usable_gpu(int index);

// It becomes the calling thread's current device.
std::shared_ptr<Device> open_gpu(int index);

}  // namespace tarn::cuda
