// Compiled once for each instruction set. TARN_KERNELS names the table, its only exported symbol.

#include "ops/cpu/kernels/kernels.h"

#include "ops/cpu/kernels/attention.h"
#include "ops/cpu/kernels/delta_net.h"
#include "ops/cpu/kernels/hadamard.h"
#include "ops/cpu/kernels/matmul.h"
#include "ops/cpu/kernels/rowwise.h"
#include "ops/quant/encoders.h"

namespace tarn::cpu {

extern constinit const Kernels TARN_KERNELS = {
    .isa = kIsa,
    .quantize_activations = quantize_activations,
    .encode = encode,
    .matmul = matmul,
    .gemv_panel = gemv_panel,
    .hadamard = hadamard,
    .quantize_query = quantize_query,
    .store_quantized_key = store_quantized_key,
    .store_quantized_value = store_quantized_value,
    .attend = attend,
    .merge_softmax = merge_softmax,
    .finish_softmax = finish_softmax,
    .causal_conv = causal_conv,
    .gated_delta_rule = gated_delta_rule,
    .rms_norm = rms_norm,
    .rope = rope,
    .act_and_mul = act_and_mul,
    .act_and_mul_broadcast = act_and_mul_broadcast,
    .soft_cap = soft_cap,
    .add = add,
    .smooth_head = smooth_head,
    .max = max,
    .exp_sum = exp_sum,
};

}  // namespace tarn::cpu
