#pragma once

#include <vector>

#include "models/checkpoint/checkpoint.h"

namespace tarn {

// What shapes a layer's queries or keys before their rotation. Either may be empty.
struct HeadShape {
  std::vector<float> bias;         // of all heads
  std::vector<float> norm_weight;  // of one head
};

// The values of a KeyTransform.
struct KeyTransformValues {
  std::vector<float> shift;
  std::vector<float> key_factors;
  std::vector<float> query_factors;
};

// The large, steady channels of keys come from biases (Qwen2) and from norm weights (Qwen3). Going by those alone
// costs no time at loading, and nothing can depend on the text.
KeyTransformValues derive_key_transform(const ModelConfig& config, Index layer, const Rope& rotation,
                                        const HeadShape& queries, const HeadShape& keys);

}  // namespace tarn
