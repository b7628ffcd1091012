#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <string_view>
#include <type_traits>

// Every call of the runtime goes through one of these. The second is for releasing things, which must not throw.
#define TARN_CHECK(call) ::tarn::cuda::check(call, #call)
#define TARN_CHECK_QUIETLY(call) ::tarn::cuda::check_quietly(call, #call)

namespace tarn::cuda {

// Throws std::bad_alloc if memory ran out, and an Error for any other failure.
void check(cudaError_t status, std::string_view call);

// Warns, unless a failure has been reported before: once a kernel has failed, every later call fails too.
void check_quietly(cudaError_t status, std::string_view call) noexcept;

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { check_quietly(kDestroy(handle), "a release"); }
};

// A unique_ptr for a handle of the CUDA runtime.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

}  // namespace tarn::cuda
