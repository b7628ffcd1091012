#pragma once

#include <vector>

#include "models/checkpoint/layer_config.h"

namespace tarn {

// Of a layer's queries, or of its keys, before RoPE. Either may be empty.
struct BiasAndNorm {
  std::vector<float> bias;         // of all heads
  std::vector<float> norm_weight;  // of one head
};

// The values of a KeyTransform.
struct KeyTransformValues {
  std::vector<float> shift;
  std::vector<float> key_factors;
  std::vector<float> query_factors;
};

// SmoothQuant-style smoothing for the KV cache. Outlier channels make keys hard to quantize. They come from biases
// (Qwen2) and from norm weights (Qwen3), so the transform is derived from those alone: it needs no calibration text,
// and costs no time at loading.
KeyTransformValues derive_key_transform(const AttentionConfig& attention, const Rope& rope, const BiasAndNorm& queries,
                                        const BiasAndNorm& keys);

}  // namespace tarn
