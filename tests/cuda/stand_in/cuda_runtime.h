#pragma once

// The few parts of CUDA's runtime and language that tarn uses, for a machine with no GPU. runtime.cpp has the rules
// that the calls enforce, and threads.cpp runs the kernels.

#include <cmath>
#include <cstring>
#include <functional>
#include <span>

#include "tests/cuda/stand_in/threads.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)

#define CUDART_VERSION 13000

// So the compiler finds any call that goes unchecked.
enum [[nodiscard]] cudaError_t{
    cudaSuccess = 0,         cudaErrorMemoryAllocation = 2, cudaErrorStubLibrary = 34, cudaErrorInsufficientDriver = 35,
    cudaErrorNoDevice = 100, cudaErrorLaunchFailure = 719,
};

enum cudaDeviceAttr { cudaDevAttrMemoryClockRate, cudaDevAttrGlobalMemoryBusWidth, cudaDevAttrMemoryPoolsSupported };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal };
enum cudaMemAllocationType { cudaMemAllocationTypeInvalid, cudaMemAllocationTypePinned };
enum cudaMemLocationType { cudaMemLocationTypeInvalid, cudaMemLocationTypeDevice };
enum cudaMemPoolAttr {
  cudaMemPoolAttrReleaseThreshold,
  cudaMemPoolAttrReservedMemCurrent,
  cudaMemPoolAttrReservedMemHigh,
  cudaMemPoolAttrUsedMemCurrent,
  cudaMemPoolAttrUsedMemHigh,
};
inline constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct CUstream_st*;
using cudaMemPool_t = struct CUmemPoolHandle_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;
using dim3 = stand_in::Extent;

struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int major;
  int minor;
};

struct cudaMemPoolProps {
  cudaMemAllocationType allocType;
  struct {
    cudaMemLocationType type;
    int id;
  } location;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);

cudaError_t cudaMalloc(void** block, size_t bytes);
cudaError_t cudaFree(void* block);
cudaError_t cudaMallocHost(void** block, size_t bytes);
cudaError_t cudaFreeHost(void* block);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties);
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value);
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value);
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep);
cudaError_t cudaMallocFromPoolAsync(void** block, size_t bytes, cudaMemPool_t pool, cudaStream_t stream);
cudaError_t cudaFreeAsync(void* block, cudaStream_t stream);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);

namespace tarn::cuda {
struct MatmulJob;
struct AttentionJob;
}  // namespace tarn::cuda

namespace stand_in {

cudaError_t launch(const cudaLaunchConfig_t& config, std::span<const std::byte> arguments,
                   std::function<void()> thread);

// Damages the result of the launch before it, if the settings say that its kernel is broken.
void break_if_asked(const cudaLaunchConfig_t& config, const tarn::cuda::MatmulJob& job);
void break_if_asked(const cudaLaunchConfig_t& config, const tarn::cuda::AttentionJob& job);
void break_if_asked(const cudaLaunchConfig_t& /*config*/, const auto& /*job*/) {}

}  // namespace stand_in

template <class Job>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Job), Job job) {
  std::span<const std::byte> arguments;
#if __has_builtin(__builtin_clear_padding)  // which could hold an old pointer
  __builtin_clear_padding(&job);
  arguments = std::as_bytes(std::span(&job, 1));
#endif
  const cudaError_t status = stand_in::launch(*config, arguments, [kernel, job] { kernel(job); });
  stand_in::break_if_asked(*config, job);
  return status;
}

// The language.

#define __global__ inline
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

inline constexpr const dim3& threadIdx = stand_in::place.thread;
inline constexpr const dim3& blockIdx = stand_in::place.block;
inline constexpr const dim3& blockDim = stand_in::place.block_size;

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  stand_in::barrier(file, line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) {
  if (mask != 0xFFFFFFFF) stand_in::violation("the harness has shuffles of whole warps only");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = stand_in::exchange(bits)[stand_in::lane() ^ lanes];
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// CUDA Math API, "Integer Intrinsics": each of the selector's four nibbles picks one of the eight bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) picked |= static_cast<unsigned>(bytes >> (selector >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return picked;
}

inline int __float2int_rn(float x) { return static_cast<int>(std::lrintf(x)); }

inline void sincospif(float x, float* sin, float* cos) {
  *sin = static_cast<float>(std::sin(M_PI * x));
  *cos = static_cast<float>(std::cos(M_PI * x));
}

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline unsigned max(unsigned a, unsigned b) { return a > b ? a : b; }

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
