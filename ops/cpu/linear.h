#pragma once

#include <span>

#include "ops/backend.h"
#include "ops/cpu/context.h"

// Linear layers: matmuls, divided among threads by strips of weight rows and by ranges of tokens.
namespace tarn::cpu {

void linear(const Context& context, Tensor x, std::span<const Linear* const> layers, Tensor out);
void add_linear(const Context& context, Tensor x, const Linear& layer, Tensor sum);
void add_lora(const Context& context, Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum);
void fused_gate_up(const Context& context, Tensor x, const Linear& gate, const Linear& up, Activation activation,
                   Tensor out);

}  // namespace tarn::cpu
