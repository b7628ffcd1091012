#pragma once

#include "ops/backend.h"
#include "ops/cpu/context.h"

// Paged attention, as Backend describes it.
namespace tarn::cpu {

// The most that attention() takes from the allocator.
Index attention_scratch_bytes(const LayerLayout& kv, Index heads, Index rows, Index context, int threads);

void attention(const Context& context, Tensor queries, const Floats& sinks, const Batch& batch, Index layer,
               Tensor out);

}  // namespace tarn::cpu
