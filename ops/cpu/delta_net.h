#pragma once

#include "ops/backend.h"
#include "ops/cpu/context.h"

namespace tarn::cpu {

// As in Backend. Its scratch is as large as `inputs`.
void gated_delta_rule(const Context& context, Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out);

}  // namespace tarn::cpu
