#pragma once

// Takes the place of the real header of this name: the same instructions, by their descriptions in the PTX ISA.

#include <cuda_runtime.h>

#define TARN_INLINE inline
#include "ops/simd/simd_scalar.h"
#undef TARN_INLINE

namespace tarn::cuda {
namespace {

using cpu::from_half;
using cpu::to_half;

inline std::byte* shared_bytes() { return stand_in::place.shared; }

// "Integer Arithmetic Instructions: dp4a"
inline int dot4(std::uint32_t codes, std::uint32_t values, int sum) {
  const auto product = [&](int at) { return int{std::uint8_t(codes >> at)} * std::int8_t(values >> at); };
  return sum + product(0) + product(8) + product(16) + product(24);
}

// "Matrix Fragments for mma.m8n8k16". With groupID = lane / 4 and threadID_in_group = lane % 4, a lane holds:
//   of A, row groupID and columns threadID_in_group * 4 + i;
//   of B, rows threadID_in_group * 4 + i and column groupID;
//   of C, row groupID and columns threadID_in_group * 2 + i.
inline void dot_8x8x16(std::uint32_t a, std::uint32_t b, int (&c)[2]) {
  const std::uint64_t* lanes = stand_in::exchange(std::uint64_t{b} << 32 | a);
  const int row = stand_in::lane() / 4;
  for (int i = 0; i < 2; ++i) {
    const int col = stand_in::lane() % 4 * 2 + i;
    for (int k = 0; k < 4; ++k) c[i] = dot4(lanes[4 * row + k], lanes[4 * col + k] >> 32, c[i]);
  }
}

}  // namespace
}  // namespace tarn::cuda
