#pragma once

#include <algorithm>
#include <vector>

#include "core/tensor.h"
#include "ops/delta_shape.h"
#include "ops/kv_layout.h"
#include "ops/short_conv_shape.h"
#include "ops/stored_tensor.h"

// The weights that a back end's operations take.
namespace tarn {

// A weight matrix, in its back end's own layout.
struct Matrix {
  DType type = DType::kF32;
  Index rows = 0;
  Index cols = 0;
  Buffer<std::byte> packed;
  StoredTensor mapped = {};  // in place of `packed`, for a table that is only looked up or a matrix that does not fit

  bool is_mapped() const { return mapped.data != nullptr; }
  bool empty() const { return rows == 0; }
};

struct Linear {
  Matrix weights;
  Floats bias;  // may be empty
};

// If so, a matmul with these layers first quantizes its input.
inline bool any_is_quantized(std::span<const Linear* const> layers) {
  return std::ranges::any_of(layers, [](const Linear* layer) { return is_quantized(layer->weights.type); });
}

// One LoRA adapter's update to a layer's output: scale * B(A(x)).
struct LoraWeights {
  Index adapter;
  Linear a;  // rank x in_features
  Linear b;  // out_features x rank
  float scale;
};

struct Norm {
  Floats weight;  // empty where a model has no such norm
  float epsilon = 0;

  bool empty() const { return weight.size() == 0; }
};

struct Expert {
  Linear gate;
  Linear up;
  Linear down;
};

inline constexpr Index kMaxExperts = 1024;
inline constexpr Index kMaxTopK = 64;

// What turns the router's logits into the experts' weights.
enum class RouterScoring { kSoftmaxScores, kSigmoidScores };

inline constexpr float kSigmoidTotalEpsilon = 1e-6F;  // keeps the sum of the chosen experts' sigmoids from being zero

// The experts of an MoE layer, which all have the same size and type. Top-k routing sends a token to those with the
// highest scores, weighted by these.
struct Experts {
  std::vector<Expert> all;
  Index top_k = 0;
  bool renormalize = true;  // the weights of the top k add up to 1
  Floats scales = {};       // of each expert's output; may be empty
  RouterScoring scoring = RouterScoring::kSoftmaxScores;
  Floats selection_bias = {};  // added to the sigmoids to choose the experts, but not to weight them; may be empty
  Buffer<const std::byte*> address_table = {};  // filled by Backend::prepare
};

struct DeltaRule {
  DeltaShape shape;
  Floats conv_weights;  // the conv kernel: all channels for the oldest token, then for the next
  Floats decay_rates;   // decay = exp(rate * softplus(alpha + bias)), for each value head
  Floats dt_bias;
  Index state_offset = 0;  // of this layer within a sequence's recurrent state, in floats
};

struct ShortConv {
  ShortConvShape shape;
  Floats weights;          // all channels for the oldest token, then for the next
  Index state_offset = 0;  // as in DeltaRule
};

// Multiplies the queries at a position by factor * (1 + temperature_scale * ln(1 + position / interval)), where the
// division rounds down. The second term is the attention temperature tuning of Llama 4 and Ministral 3.
struct QueryScaling {
  float factor = 1;
  float temperature_scale = 0;
  Index interval = 1;

  bool is_identity() const { return factor == 1 && temperature_scale == 0; }
};

// NeoX-style RoPE: dimension i of a head is paired with i + rotary_dim / 2. Dimensions from rotary_dim on are not
// rotated.
struct Rope {
  std::vector<double> frequencies;  // radians per position
  double attention_factor = 1;      // scales the cosines and sines, as in YaRN

  Index rotary_dim() const { return 2 * std::ssize(frequencies); }
};

// Smooths the outliers of keys before they are quantized, without changing any softmax. After RoPE,
//
//   key = (key - shift) * key_factors;  query = query * query_factors
//
// It is skipped if it is empty, or if keys are stored as floats. A back end then rotates both by a Hadamard matrix,
// which spreads a large dimension over all those that share its scale.
struct KeyTransform {
  Floats shift;  // each has a value for every dimension of every KV head
  Floats key_factors;
  Floats query_factors;

  bool applies_to(const LayerLayout& kv) const { return shift.size() > 0 && is_quantized(kv.key_type); }
};

// What happens to a layer's queries, keys and values between their projection and attention.
struct HeadTransform {
  const Norm& query_norm;
  const Norm& key_norm;
  const Norm& value_norm;
  Tensor cos_sin;  // from Backend::rope_table
  const KeyTransform& key_transform;
};

}  // namespace tarn
