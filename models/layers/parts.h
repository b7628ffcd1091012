#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ops/activation.h"
#include "ops/layers.h"

// The loaded weights of a decoder, part by part. A part that a model lacks is empty.
namespace tarn {

// A linear layer, and the LoRAs on it.
struct Projection {
  Linear base;
  std::vector<LoraWeights> loras = {};

  bool empty() const { return base.weights.empty(); }
};

struct Attention {
  Projection q_proj;
  Projection k_proj;  // empty with KV sharing
  Projection v_proj;  // empty with KV sharing, or with k_eq_v
  Norm q_norm;
  Norm k_norm;
  Norm v_norm;
  Floats sinks;
  QueryScaling query_scaling;

  // Only for a layer that writes to the KV cache.
  KeyTransform key_transform = {};
  Index cache_layer = 0;  // its number in KvLayout
};

struct GatedDeltaNet {
  Projection qkv_proj;
  Projection beta_proj;   // how strongly each head writes
  Projection alpha_proj;  // how fast each head's state decays
  DeltaRule rule;
};

struct GatedShortConv {
  Projection in_proj;
  ShortConv conv;
};

// Brings the output of attention, or of another mixer, back into the residual stream.
struct MixerOutput {
  Norm head_norm;
  Projection gate_proj;  // of the layer's input
  Activation gate_activation;
  Projection out_proj;
  Norm post_norm;
};

struct Mlp {
  Projection gate_proj;
  Projection up_proj;
  Projection down_proj;
  Activation activation;
};

struct MoeBlock {
  Linear router;
  Experts experts;
  Activation activation;
};

struct SharedExpertMoe {
  MoeBlock moe;
  Mlp shared_expert;
  Linear shared_expert_gate;  // may be empty
};

struct ParallelMoe {
  MoeBlock moe;
  Mlp mlp;
  Norm router_norm;
  Norm moe_pre_norm;
  Norm moe_post_norm;
  Norm mlp_post_norm;
};

struct FeedForward {
  Norm pre_norm;
  std::variant<Mlp, MoeBlock, SharedExpertMoe, ParallelMoe> block;
  Norm post_norm;
};

// The residual stream gates the layer's per-layer embedding, which is then projected and added to the stream.
struct PerLayerInput {
  Projection gate_proj;
  Activation activation;
  Projection out_proj;
  Norm post_norm;
};

struct Layer {
  Norm mixer_norm;
  std::variant<Attention, GatedDeltaNet, GatedShortConv> mixer;
  MixerOutput mixer_output;
  FeedForward feed_forward;
  std::optional<PerLayerInput> per_layer_input;
  float output_scale;  // of the whole residual stream, at the end of the layer
};

// Gemma's per-layer embeddings, for all layers side by side: a token's row of the table, plus a projection of its
// ordinary embedding.
struct PerLayerEmbedding {
  Matrix table;
  float table_scale;
  Projection projection;
  Norm norm;
};

struct StackWeights {
  std::vector<Layer> layers;
  Rope rope;
  Rope local_rope;  // empty unless the config has one
};

struct Weights {
  StackWeights stack;
  Norm output_norm;
  Linear output;
  std::optional<Matrix> untied_embedding;
  std::optional<PerLayerEmbedding> per_layer_embedding;

  const Matrix& embedding() const { return untied_embedding ? *untied_embedding : output.weights; }
};

// A multi-token prediction layer. See MtpDecoder.
struct MtpWeights {
  Norm embedding_norm;
  Norm hidden_norm;
  Linear input_proj;
  StackWeights stack;
  Norm output_norm;
};

}  // namespace tarn
