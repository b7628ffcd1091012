#pragma once

#include "core/basics.h"

namespace tarn {

inline constexpr Index kMaxConvKernelSize = 8;
inline constexpr Index kMaxDeltaKeyDim = 256;
inline constexpr Index kStateTileCols = 32;     // columns of a head's state that one task updates
inline constexpr float kL2NormEpsilon = 1e-6F;  // in the L2 norm of a query or a key

// The sizes of a Gated DeltaNet layer: linear attention, with a recurrent state of fixed size in place of a KV cache.
//
// A token's input is its channels (all queries, all keys, all values), then beta for each value head, then alpha for
// each. The channels go through a causal depthwise convolution and SiLU, and queries and keys are L2-normalized. Each
// value head has a state matrix S, and uses the queries and keys of key_head_of() it. The gated delta rule is
//
//   S *= decay;  S += k (v - kᵀS) sigmoid(beta);  output = qᵀS / sqrt(the size of a key)
//
// The stored state is the convolution's inputs for the last conv_kernel_size - 1 tokens, and then each S in tiles of
// kStateTileCols columns.
struct DeltaShape {
  Index num_key_heads = 0;
  Index num_value_heads = 0;
  Index key_head_dim = 0;
  Index value_head_dim = 0;
  Index conv_kernel_size = 0;
  bool groups_value_heads = false;  // those of one key head are neighbours; otherwise the key heads take turns

  constexpr Index group_size() const { return num_value_heads / num_key_heads; }
  constexpr Index key_head_of(Index value_head) const {
    return groups_value_heads ? value_head / group_size() : value_head % num_key_heads;
  }

  constexpr Index key_cols() const { return num_key_heads * key_head_dim; }
  constexpr Index value_cols() const { return num_value_heads * value_head_dim; }
  constexpr Index channels() const { return 2 * key_cols() + value_cols(); }
  constexpr Index input_cols() const { return channels() + 2 * num_value_heads; }

  constexpr Index state_tiles() const { return value_cols() / kStateTileCols; }
  constexpr Index tile_offset(Index tile) const {
    return round_up((conv_kernel_size - 1) * channels(), 16) + tile * key_head_dim * kStateTileCols;
  }
  constexpr Index state_floats() const { return tile_offset(state_tiles()); }
};

}  // namespace tarn
