#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ops/activation.h"
#include "ops/layers.h"

// The parts that every family's decoder is made of. Those that a model lacks are empty.
namespace tarn {

// A layer of weights, and what adapters add to it.
struct Projection {
  Linear base;
  std::vector<LoraWeights> loras = {};

  bool empty() const { return base.weights.empty(); }
};

struct Attention {
  Projection query;
  Projection key;    // empty where an earlier layer's keys and values serve
  Projection value;  // or where the keys do
  Norm query_norm;
  Norm key_norm;
  Norm value_norm;
  Floats sinks;
  KeyTransform key_transform = {};  // if it has keys
  Index cache_layer = 0;            // the same, as KvLayout numbers them
};

struct GatedDeltaNet {
  Projection channels;
  Projection strengths;
  Projection steps;
  DeltaRule net;
};

// What follows attention or a recurrence, to bring its heads back into the stream.
struct MixerOutput {
  Norm head_norm;
  Projection gate;  // of the layer's input
  Activation gating;
  Projection projection;
  Norm norm;
};

struct Mlp {
  Projection gate;
  Projection up;
  Projection down;
};

struct MoeBlock {
  Linear router;
  Experts experts;
};

struct SharedExpertMoe {
  MoeBlock routed;
  Mlp dense;
  Linear dense_gate;
};

struct ParallelMoe {
  MoeBlock routed;
  Mlp dense;
  Norm router_norm;
  Norm before_routed;
  Norm after_routed;
  Norm after_dense;
};

struct FeedForward {
  Norm before;
  std::variant<Mlp, MoeBlock, SharedExpertMoe, ParallelMoe> kind;
  Norm after;
};

// The stream gates the embedding that a layer has of its own, and the result is added to it.
struct LayerInput {
  Projection gate;
  Projection projection;
  Norm norm;
};

struct Layer {
  Norm mixer_norm;
  std::variant<Attention, GatedDeltaNet> mixer;
  MixerOutput mixer_output;
  FeedForward feed_forward;
  std::optional<LayerInput> input;
  float scale;  // of the whole stream, at its end
};

// The inputs of all layers, side by side: a token's row of the table, plus a projection of its ordinary embedding.
struct LayerEmbedding {
  Matrix table;
  float table_scale;
  Projection projection;
  Norm norm;
};

struct Weights {
  std::vector<Layer> layers;
  Norm output_norm;
  Linear output;
  std::optional<Matrix> untied_embedding;
  std::optional<LayerEmbedding> layer_embedding;
  Rope rotation;
  Rope sliding_rotation;  // empty if those layers have none of their own

  const Matrix& embedding() const { return untied_embedding ? *untied_embedding : output.weights; }
};

}  // namespace tarn
