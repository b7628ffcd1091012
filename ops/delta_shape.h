#pragma once

#include "core/basics.h"

namespace tarn {

inline constexpr Index kMaxConvKernelSize = 8;
inline constexpr Index kMaxDeltaKeySize = 256;
inline constexpr Index kSlabCols = 32;          // of a head's memory, which are worked on together
inline constexpr float kLengthEpsilon = 1e-6F;  // added to the squared length of a query or a key

// The sizes of a gated delta net, which keeps a state of fixed size where attention would keep keys and values.
//
// A token gives it channels (all queries, all keys, all values) and then two numbers for each value head: how strongly
// to write, and how far to step in time. Each channel is mixed with those of the tokens before it, and queries and keys
// are brought to unit length. Value head h uses key head h % key_heads, and remembers a matrix M:
//
//   M *= decay;  M += k (v - kᵀM) strength;  output = qᵀM / sqrt(key_size)
//
// The state is the channels of the last taps - 1 tokens, and then each M in slabs of kSlabCols columns.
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

  constexpr Index slabs() const { return value_cols() / kSlabCols; }
  constexpr Index slab_at(Index slab) const {
    return round_up((conv_kernel_size - 1) * channels(), 16) + slab * key_size * kSlabCols;
  }
  constexpr Index state_floats() const { return slab_at(slabs()); }
};

}  // namespace tarn
