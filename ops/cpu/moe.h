#pragma once

#include "ops/backend.h"
#include "ops/cpu/context.h"

namespace tarn::cpu {

// The most that fused_moe() takes from the allocator.
Index moe_scratch_bytes(Index rows, const Experts& experts, int threads);

// MoE, as Backend describes it. Tokens are grouped by expert, so that each expert's weights are read once.
void fused_moe(const Context& context, Tensor x, Tensor logits, const Experts& experts, Activation activation,
               Tensor sum);

}  // namespace tarn::cpu
