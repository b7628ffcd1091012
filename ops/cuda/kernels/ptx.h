#pragma once

#include <cstddef>
#include <cstdint>

// What needs inline PTX or a CUDA extension. The tests' stand-in for a GPU has a header of the same name.
namespace tarn::cuda {
namespace {

// The block's shared memory, of the size that the launch asked for.
__device__ __forceinline__ std::byte* shared_bytes() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<std::byte*>(shared_words);
}

// sum + four unsigned codes · four signed values
__device__ __forceinline__ int dot4(std::uint32_t codes, std::uint32_t values, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(values));
  return sum;
}

// The warp multiplies 8 rows of 16 unsigned codes by 8 rows of 16 signed values. Lane 4 r + i gives the i-th four of
// row r of each. To its sums are added the products of row r of the codes with rows 2 i and 2 i + 1 of the values.
__device__ __forceinline__ void dot_8x8x16(std::uint32_t codes, std::uint32_t values, int (&sums)[2]) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(sums[0]), "+r"(sums[1])
               : "r"(codes), "r"(values));
}

__device__ __forceinline__ float from_half(std::uint16_t half) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
}

__device__ __forceinline__ std::uint16_t to_half(float x) {
  std::uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}

}  // namespace
}  // namespace tarn::cuda
