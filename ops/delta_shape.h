#pragma once

#include "core/basics.h"

namespace tarn {

inline constexpr Index kMaxConvKernelSize = 8;
inline constexpr Index kMaxDeltaKeySize = 256;
inline constexpr Index kSlabCols = 32;          // columns of a head's state that one task updates
inline constexpr float kL2NormEpsilon = 1e-6F;  // in the L2 norm of a query or a key

// The sizes of a Gated DeltaNet layer: linear attention, with a recurrent state of fixed size in place of a KV cache.
//
// A token's input is its channels (all queries, all keys, all values), then beta for each value head, then alpha for
// each. The channels go through a causal depthwise convolution and SiLU, and queries and keys are L2-normalized. Each
// value head has a state matrix S, and value head h uses key head h modulo their number. The gated delta rule is
//
//   S *= decay;  S += k (v - kᵀS) sigmoid(beta);  output = qᵀS / sqrt(the size of a key)
//
// The stored state is the convolution's inputs for the last conv_kernel_size - 1 tokens, and then each S in tiles of
// kSlabCols columns.
struct DeltaShape {
  Index key_heads = 0;
  Index value_heads = 0;
  Index key_size = 0;
  Index value_size = 0;
  Index conv_kernel_size = 0;

  constexpr Index key_cols() const { return key_heads * key_size; }
  constexpr Index value_cols() const { return value_heads * value_size; }
  constexpr Index channels() const { return 2 * key_cols() + value_cols(); }
  constexpr Index input_cols() const { return channels() + 2 * value_heads; }

  constexpr Index state_tiles() const { return value_cols() / kSlabCols; }
  constexpr Index tile_offset(Index tile) const {
    return round_up((conv_kernel_size - 1) * channels(), 16) + tile * key_size * kSlabCols;
  }
  constexpr Index state_floats() const { return tile_offset(state_tiles()); }
};

}  // namespace tarn
