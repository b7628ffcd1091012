// Compiled once for each instruction set. TARN_KERNELS names the table, its only exported symbol.

#include "ops/cpu/kernels/kernels.h"

#include "ops/cpu/kernels/attention.h"
#include "ops/cpu/kernels/delta_net.h"
#include "ops/cpu/kernels/matmul.h"
#include "ops/cpu/kernels/rowwise.h"
#include "ops/quant/encoders.h"

namespace tarn::cpu {

extern constinit const Kernels TARN_KERNELS = {
    .isa = kIsa,
    .quantize_activations = quantize_activations,
    .encode = encode,
    .multiply = multiply,
    .multiply_panel = multiply_panel,
    .attend = attend,
    .merge_softmax = merge_softmax,
    .finish_softmax = finish_softmax,
    .convolve = convolve,
    .run_slab = run_slab,
    .rms_norm = rms_norm,
    .rotate = rotate,
    .gate = gate,
    .gate_all = gate_all,
    .soft_cap = soft_cap,
    .add = add,
    .mix = mix,
    .max = max,
    .exp_sum = exp_sum,
};

}  // namespace tarn::cpu
