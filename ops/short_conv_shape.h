#pragma once

#include "core/basics.h"

namespace tarn {

// The sizes of a gated short convolution, which LFM2 has in place of attention in most layers.
//
// A token's input is B, C and x, each with a value for every channel. The output is C * conv(B * x), where conv is a
// causal depthwise convolution. The recurrent state is B * x of the last kernel_size - 1 tokens, the oldest first.
struct ShortConvShape {
  Index channels = 0;
  Index kernel_size = 0;

  constexpr Index input_cols() const { return 3 * channels; }
  constexpr Index state_floats() const { return round_up((kernel_size - 1) * channels, 16); }
};

}  // namespace tarn
