#pragma once

#include <cuda_runtime.h>

#include "core/tensor.h"
#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/cuda/scratch.h"
#include "ops/delta_shape.h"

// The kernels, as the host sees them. Each job is one kernel's arguments, and all its pointers are the device's.
namespace tarn::cuda {

struct Queue {
  cudaStream_t stream;
  bool is_muted = false;  // a graph is doing this work already
};

// All that changes from step to step is in these, so that a graph can be replayed with its arguments frozen.
struct Row {
  std::byte* const* blocks;  // of its sequence; null in a row of padding
  std::byte* const* sliding_blocks;
  Token token;
  int position;
  int index_in_run;
  int run_rows;
  int output;  // in the i-th row, the number of the i-th output row
  const float* state = nullptr;
  float* next_state = nullptr;  // null in a row of padding
  AdapterSet adapters = 0;
};

// In the CPU's panels, where neighbouring threads find the same word of neighbouring rows side by side.
struct Panels {
  DType type;
  const std::byte* data;
  int rows;
  int cols;
};

// One layer's part of each cache block.
struct CacheView {
  DType key_type;
  DType value_type;
  int num_kv_heads;
  int head_dim;
  int quads;  // fours of values, in a padded head
  Index layer_at;
  Index key_bytes;  // of one head, whose values follow
  Index head_bytes;
  bool is_sliding;
  int window;
};

struct EmbedJob {
  Panels table;
  float scale;
  const Row* rows;
  Tensor out;
};

struct GatherJob {
  Tensor x;
  const Row* rows;
  Tensor out;
};

struct NormWeights {
  const float* weight;  // may be null in a StoreJob
  float epsilon;
};

struct NormJob {
  Tensor x;
  NormWeights norm;
  Tensor out;
  bool adds;  // to `out`
};

// Changes each value of `x` by itself.
struct MapJob {
  enum class Kind { kClear, kScale, kSoftCap, kGate, kMarkAdapters };

  Kind kind;
  Tensor x;
  float number = 0;   // the factor, or the cap
  Tensor gates = {};  // as wide as `x` or with one value a row
  Activation activation = {};
  const Row* rows = nullptr;
};

struct QuantizeJob {
  Tensor x;
  ActivationSpan* out;
};

enum class Ending {
  kStore,  // out = product
  kAdd,    // out += product
  kGate,   // out = activation(out) * product
};

struct Choice {
  int expert;
  float weight;
};

struct RouteJob {
  Tensor logits;  // which it spoils
  int used;
  bool normalizes;
  const float* scales;  // may be null
  Choice* choices;      // `used` a row
};

struct BlendJob {
  Tensor outputs;  // one for each choice
  const Choice* choices;
  int used;
  Tensor sum;
};

// Gives each row of a product's output the weights of its own expert.
struct Routes {
  const Choice* choices;              // null for an ordinary product
  const std::byte* const* addresses;  // of each expert's weights and bias
  int outputs_an_input;
};

struct ProductJob {
  Panels weights;
  const float* bias;  // may be null
  Tensor x;
  const ActivationSpan* spans;  // of x, for quantized weights
  Ending ending;
  Tensor out;
  Activation activation = kSilu;
  Routes routes = {};
  Tensor row_mask = {};  // empty, or one value a row; where that is zero, the row of `out` is not touched
};

struct RotationJob {
  const Row* rows;
  Tensor out;
  float magnitude;
  double frequencies[kMaxHeadDim / 2];
};

// A KeyTransform, or nulls.
struct Mixing {
  const float* shift;
  const float* key_factors;
  const float* query_factors;
};

struct StoreJob {
  Tensor qkv;
  NormWeights query_norm;
  NormWeights key_norm;
  NormWeights value_norm;
  Tensor rotation;
  Mixing mixing;
  const Row* rows;
  CacheView cache;
  int heads;
  Tensor queries;
};

struct AttentionJob {
  Tensor queries;
  const float* sinks;  // may be null
  const Row* rows;
  CacheView cache;
  int heads;
  int shares;         // that run side by side: 1, or all that the longest sequence has
  Softmax* partials;  // by row, head, share and quad; null for one share
  Tensor out;
};

struct DeltaJob {
  Tensor inputs;
  DeltaShape shape;
  const float* tap_weights;
  const float* decay_rates;
  const float* step_biases;
  Index state_at;
  const Row* rows;
  Tensor ready;  // scratch, laid out like `inputs`
  Tensor out;
};

void launch(Queue queue, const EmbedJob& job);
void launch(Queue queue, const GatherJob& job);
void launch(Queue queue, const NormJob& job);
void launch(Queue queue, const MapJob& job);
void launch(Queue queue, const QuantizeJob& job);
void launch(Queue queue, const ProductJob& job);
void launch(Queue queue, const RouteJob& job);
void launch(Queue queue, const BlendJob& job);
void launch(Queue queue, const RotationJob& job);
void launch(Queue queue, const StoreJob& job);
void launch(Queue queue, const AttentionJob& job);
void launch(Queue queue, const DeltaJob& job);

}  // namespace tarn::cuda
