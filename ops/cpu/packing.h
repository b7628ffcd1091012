#pragma once

#include "ops/cpu/context.h"
#include "ops/stored_tensor.h"

namespace tarn::cpu {

inline constexpr Index kPackedAtOnce = 16 * kMiB;  // bytes of the file that are resident at a time

// Repacks `stored` into panels of `type`, and releases the file's pages as it goes.
void pack_matrix(const Context& context, const StoredTensor& stored, DType type, std::byte* panels);

}  // namespace tarn::cpu
