#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "models/checkpoint/layer_config.h"
#include "models/checkpoint/rope.h"

namespace tarn {

inline constexpr Index kMaxLayers = 4096;

// Replaces a part of a tensor's name in safetensors by the one in GGUF.
using Renaming = std::pair<std::string_view, std::string_view>;

// How a model's files store it. None of this changes what it computes.
struct FileLayout {
  bool fused_projections = false;    // Q, K and V are one matrix, and so are the MLP's gate and up
  bool gguf_interleaves_qk = false;  // the rows of Q and K are ordered for RoPE on adjacent pairs (GPT-J style)
  std::string_view gguf_ffn_norm = "ffn_norm";  // the name of the norm before the feed-forward
  std::string_view gguf_output_norm = "output_norm";
  std::vector<Renaming> hf_renamings = {};  // applied before those that all families share
  float hf_norm_offset = 0;                 // safetensors hold each norm's weights minus this
  bool hf_transposes_experts = false;       // and there the columns of gate and up alternate
  bool hf_ties_embedding = false;           // config.json says that the embedding is the output matrix too
};

// The sizes that the files list layer by layer, even if all are the same. An exported GGUF keeps that form.
struct ListedSizes {
  bool intermediate_size = false;
  bool num_kv_heads = false;
};

// Granite's constant factors, from the maximal update parametrization (muP).
struct Multipliers {
  double embedding = 1;
  double residual = 1;  // of all that a layer adds to the residual stream
  double logits = 1;

  bool operator==(const Multipliers&) const = default;
};

// All that the decoder and the runtime know of a model. Its family builds it from the model's files.
struct ModelConfig {
  // Each throws if something cannot be right. check() includes check_sizes(), which leaves out RoPE.
  void check_sizes() const;
  void check() const;

  Index num_layers() const { return std::ssize(layers); }
  // The last layers, which write nothing to the KV cache.
  Index num_kv_shared_layers() const;
  Index max_attn_output_width() const;

  // Each is null if no layer has one.
  const AttentionConfig* first_attention() const;
  const AttentionConfig* first_sliding_attention() const;
  const GatedDeltaNetConfig* first_delta_net() const;
  const MoeConfig* first_moe() const;

  KvLayout kv_layout(DType key_type, DType value_type) const;

  std::string_view architecture;  // its name in GGUF
  std::vector<LayerConfig> layers;
  Index hidden_size = 0;
  Index vocab_size = 0;  // the rows of the embedding, which may be more than the tokenizer's pieces
  Index context = 0;     // that the model was trained for
  double rms_norm_eps = 0;
  bool scale_embeddings = false;   // by sqrt(hidden_size)
  double logit_softcap = 0;        // zero for none
  Index per_layer_input_size = 0;  // of Gemma's per-layer embeddings; zero for none
  Multipliers multipliers;

  Index sliding_window = 0;  // the positions that a sliding layer sees, its own included
  RopeConfig rope;
  std::optional<RopeConfig> local_rope;

  // The sizes that the files state for the model as a whole, even if no layer has them.
  Index num_heads = 0;
  Index num_kv_heads = 0;  // this and head_dim are those of full attention
  Index head_dim = 0;
  Index intermediate_size = 0;  // of the widest MLP

  FileLayout layout;
  ListedSizes listed;
};

// For numbers that come from a file. `what` is like "the number of layers".
void require_sound(bool is_sound, std::string_view what, auto value) {
  if (!is_sound)
    throw Error(fmt::format("{} is {}, which cannot be right", what, value), "download or convert the model again");
}

inline void require_size(std::string_view what, Index value, Index max = 1 << 30) {
  require_sound(value > 0 && value <= max, what, value);
}

}  // namespace tarn
