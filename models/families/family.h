#pragma once

#include <span>
#include <string_view>

#include "ops/activation.h"

namespace tarn {

// How a layer's experts stand to its dense feed-forward.
enum class MoeKind {
  kNone,
  kAlone,
  kWithGatedDense,  // which is the "shared expert"
  kBesideDense,     // each with norms of its own
};

// What sets one kind of decoder apart from the others.
struct Family {
  std::string_view name;                // GGUF's architecture
  std::string_view other_name = {};     // Hugging Face's model type is either, perhaps with "_text" after it
  bool gguf_interleaves_heads = false;  // the converter reordered Q and K, to rotate adjacent pairs
  bool needs_qkv_bias = false;
  bool norms_heads = false;      // queries and keys are normalized before their rotation
  bool norms_values = false;     // so are values, with no weights, and scores are not scaled
  bool norms_branches = false;   // so are attention's and the feed-forward's outputs
  bool gates_attention = false;  // each head of the query matrix is followed by as many rows of gates
  bool has_sinks = false;
  bool scales_embedding = false;   // by the root of the width
  bool joins_projections = false;  // files hold Q, K and V as one matrix, and gate and up as another
  bool rotates_in_part = false;
  bool yarn_rounds_outwards = true;  // where a GGUF does not say
  MoeKind mixture = MoeKind::kNone;
  bool transposes_experts = false;  // in safetensors, where gates and ups also take turns
  int sliding_period = 0;           // if not zero, all but each such layer slide
  bool has_sliding_rotation = false;
  bool has_sliding_heads = false;  // of another size, and perhaps another number
  int recurrent_period = 0;        // if not zero, all but each such layer have a delta net in place of attention
  Activation activation = kSilu;
  std::string_view ffn_norm = "ffn_norm";   // its name in GGUF
  float norm_offset = 0;                    // safetensors hold the norms' weights less this
  std::string_view config_defaults = "{}";  // for the keys that config.json leaves out
};

std::span<const Family> families();

// Throws an Error that names the architecture.
const Family& find_family(std::string_view architecture);

}  // namespace tarn
