#pragma once

#include "tests/ops/support.h"

// Checks that every back end must pass. tests/ops runs them on each instruction set, and tests/cuda on the GPU.
namespace tarn::test {

// Against double precision. The results must also have the same bits on all the targets.
void check_moe(std::span<const Target> targets);
void check_lora(std::span<const Target> targets);
void check_gated_delta_rule(std::span<const Target> targets);
void check_gated_short_conv(std::span<const Target> targets);
void check_query_scaling(std::span<const Target> targets);
void check_attention_sinks(std::span<const Target> targets);

// One request fails alone: its NaNs and infinities change no bit of the others in its batch.
void check_nan_stays_in_its_row(const Target& target);
void check_nan_stays_in_its_sequence(const Target& target);
void check_nan_stays_in_its_adapter(const Target& target);

}  // namespace tarn::test
