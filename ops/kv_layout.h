#pragma once

#include "core/dtype.h"

namespace tarn {

inline constexpr Index kBlockTokens = 64;
inline constexpr Index kMaxHeadDim = 512;
inline constexpr Index kWholeContext = Index{1} << 30;  // the window of full attention

// The smallest Hadamard matrix that rotates a head before it is quantized, and the factor that makes it orthonormal.
inline constexpr Index kHadamardSize = 32;
inline constexpr float kHadamardScale = 0.17677669529663687F;

// One layer's place in a KV cache block: for each KV head, the keys and then the values. Each back end chooses the
// order within those.
struct LayerLayout {
  DType key_type;
  DType value_type;
  Index num_kv_heads;
  Index head_dim;
  bool is_sliding;
  Index window;
  Index at = 0;  // within the block, or within its sliding part

  // Heads are padded with zeros to whole quantization blocks.
  Index padded_head_dim() const { return round_up(head_dim, 32); }

  Index key_bytes() const { return kBlockTokens * bytes_of(key_type, padded_head_dim()); }
  Index head_bytes() const { return key_bytes() + kBlockTokens * bytes_of(value_type, padded_head_dim()); }
  Index bytes() const { return num_kv_heads * head_bytes(); }
  Index keys_offset(Index head) const { return at + head * head_bytes(); }
  Index values_offset(Index head) const { return keys_offset(head) + key_bytes(); }
};

// A block of the paged KV cache holds kBlockTokens positions of one sequence, for each layer that stores keys and
// values.
//
// Sliding-window layers are numbered last here. They are stored in a separate part of the block, which a sequence
// releases once its window has moved past it.
struct KvLayout {
  DType key_type = DType::kQ8_0;
  DType value_type = DType::kQ8_0;
  Index layers = 0;
  Index num_kv_heads = 0;
  Index head_dim = 0;
  Index sliding_layers = 0;
  Index window = 0;  // of the sliding-window layers, in tokens
  Index sliding_num_kv_heads = num_kv_heads;
  Index sliding_head_dim = head_dim;
  Index state_bytes = 0;  // of all recurrent layers, which a sequence holds apart from its blocks

  LayerLayout full_attention() const { return {key_type, value_type, num_kv_heads, head_dim, false, kWholeContext}; }
  LayerLayout sliding() const { return {key_type, value_type, sliding_num_kv_heads, sliding_head_dim, true, window}; }

  LayerLayout of(Index layer) const {
    const Index first_sliding = layers - sliding_layers;
    LayerLayout layout = layer < first_sliding ? full_attention() : sliding();
    layout.at = (layout.is_sliding ? layer - first_sliding : layer) * layout.bytes();
    return layout;
  }

  Index block_bytes() const { return (layers - sliding_layers) * full_attention().bytes(); }
  Index sliding_bytes() const { return sliding_layers * sliding().bytes(); }
};

}  // namespace tarn
