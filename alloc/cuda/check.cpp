#include "alloc/cuda/check.h"

#include <new>
#include <utility>

#include "core/error.h"
#include "core/log.h"

namespace tarn::cuda {
namespace {

bool has_reported_failure = false;

std::string describe_failure(cudaError_t status, std::string_view call) {
  return fmt::format("CUDA failed in {}: {}", call.substr(0, call.find('(')), cudaGetErrorString(status));
}

}  // namespace

void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  has_reported_failure = true;
  throw Error(describe_failure(status, call), "check the GPU with nvidia-smi, or run on the CPU");
}

void check_quietly(cudaError_t status, std::string_view call) noexcept {
  if (status != cudaSuccess && !std::exchange(has_reported_failure, true))
    log::warn("{}", describe_failure(status, call));
}

}  // namespace tarn::cuda
