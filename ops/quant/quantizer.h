#pragma once

#include "core/dtype.h"

namespace tarn::cpu {

// Writes a row as a file stores it, in f32, f16, bf16, q5_0, q5_1, q4_k, q5_k or q6_k. It searches for each block's
// best scales, so it is for weights and not for the cache. The bytes are the same on every CPU.
void quantize_row(DType type, const float* x, Index cols, std::byte* out);

}  // namespace tarn::cpu
