#pragma once

#include "ops/stored_tensor.h"
#include "ops/cpu/context.h"

namespace tarn::cpu {

inline constexpr Index kPackedAtOnce = 16 * kMiB;  // of the file

// Repacks `stored` into panels of `type`, and lets go of the file's pages on the way.
void pack_matrix(const Context& context, const StoredTensor& stored, DType type, std::byte* panels);

}  // namespace tarn::cpu
