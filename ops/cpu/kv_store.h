#pragma once

#include "ops/backend.h"
#include "ops/cpu/context.h"

// Writing to the paged KV cache, as Backend describes it.
namespace tarn::cpu {

void rope_and_cache_kv(const Context& context, Tensor qkv, const HeadTransform& transform, const Batch& batch,
                       Index layer, Tensor queries);

}  // namespace tarn::cpu
