#pragma once

#include "ops/batch.h"
#include "ops/cpu/context.h"
#include "ops/layers.h"

namespace tarn::cpu {

// See Backend::gated_short_conv.
void gated_short_conv(const Context& context, Tensor inputs, const ShortConv& conv, const Batch& batch, Tensor out);

}  // namespace tarn::cpu
