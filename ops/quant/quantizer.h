#pragma once

#include "core/dtype.h"

namespace tarn::cpu {

// Quantizes a row as a file stores it, to f32, f16, bf16, q5_0, q5_1, q4_k, q5_k or q6_k. It searches for each block's
// best scales, which is too slow for the KV cache. The bytes are the same on every CPU.
void quantize_row(DType type, const float* x, Index cols, std::byte* out);

}  // namespace tarn::cpu
