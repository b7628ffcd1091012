#pragma once

#include <algorithm>
#include <vector>

#include "core/tensor.h"
#include "ops/delta_shape.h"
#include "ops/kv_layout.h"
#include "ops/stored_tensor.h"

// The weights that a back end's operations take.
namespace tarn {

// Weights, laid out as their back end likes.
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

// What one adapter adds to a layer's output: scale * up(down(x)).
struct LoraWeights {
  Index adapter;
  Linear down;
  Linear up;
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
inline constexpr Index kMaxExpertsUsed = 64;

// A token uses the experts whose logits are highest, weighted by their softmax. They are alike in size and type.
struct Experts {
  std::vector<Expert> each;
  Index used = 0;
  bool normalizes = true;               // the softmax is over those that are used
  Floats scales = {};                   // of each one's output; may be empty
  Buffer<const std::byte*> index = {};  // the back end's own
};

struct DeltaRule {
  DeltaShape shape;
  Floats tap_weights;  // of all channels for the oldest token, then for the next
  Floats decay_rates;  // decay = exp(rate * softplus(step + bias)), for each value head
  Floats step_biases;
  Index state_at = 0;  // in floats
};

// Channel i of a head turns with channel i + frequencies.size(). Any after those stay as they are.
struct Rope {
  std::vector<double> frequencies;  // radians a position
  double magnitude = 1;

  Index channels() const { return 2 * std::ssize(frequencies); }
};

// Readies keys for quantizing, and changes no softmax. After the rotation a key becomes (key - shift) * key_factors and
// a query becomes query * query_factors. Then each whole run of kMixedChannels in both is turned by a Hadamard matrix,
// which spreads a large channel over its block. It is passed over if it is empty, or if keys are stored as floats.
struct KeyTransform {
  Floats shift;  // each has a value for every channel of every KV head
  Floats key_factors;
  Floats query_factors;

  bool applies_to(const LayerLayout& kv) const { return shift.size() > 0 && is_quantized(kv.key_type); }
};

// What happens to a layer's queries, keys and values between their projection and attention.
struct HeadTransform {
  const Norm& query_norm;
  const Norm& key_norm;
  const Norm& value_norm;
  Tensor rotation;  // from Backend::rotation
  const KeyTransform& key_transform;
};

}  // namespace tarn
