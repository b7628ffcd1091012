#pragma once

#include <cuda_runtime.h>

#include "core/tensor.h"
#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/cuda/scratch.h"
#include "ops/delta_shape.h"
#include "ops/layers.h"

// The kernels, as the host sees them. Each job is one kernel's arguments, and all its pointers are the device's.
namespace tarn::cuda {

struct Queue {
  cudaStream_t stream;
  bool skips_launches = false;  // a replayed graph is doing this work already
};

// Everything that changes from step to step is read from these, so that a CUDA graph can be replayed with the same
// arguments.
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

// Weights in the CPU's packed layout, which gives coalesced loads: adjacent threads read the same word of adjacent
// rows.
struct Panels {
  DType type;
  const std::byte* data;
  int rows;
  int cols;
};

// One layer's part of each KV cache block.
struct KvCacheView {
  DType key_type;
  DType value_type;
  int num_kv_heads;
  int head_dim;
  int quads;  // groups of four values in a padded head
  Index layer_offset;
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
  const float* weight;  // may be null in a RopeAndCacheJob
  float epsilon;
};

struct NormJob {
  Tensor x;
  NormWeights norm;
  Tensor out;
  bool adds;  // to `out`
};

// An elementwise operation on `x`, in place.
struct ElementwiseJob {
  enum class Kind { kClear, kScale, kSoftCap, kGate, kLoraMask };

  Kind kind;
  Tensor x;
  float number = 0;   // the factor, or the cap
  Tensor gates = {};  // as wide as `x` or with one value per row
  Activation activation = {};
  const Row* rows = nullptr;
};

struct QuantizeJob {
  Tensor x;
  QuantizedBlock* out;
};

enum class Epilogue {
  kStore,  // out = result
  kAdd,    // out += result
  kGate,   // out = activation(out) * result
};

struct ExpertChoice {
  int expert;
  float weight;
};

struct TopKRoutingJob {
  Tensor logits;  // overwritten
  int top_k;
  bool renormalize;
  const float* scales;    // may be null
  ExpertChoice* choices;  // top_k per row
  RouterScoring scoring;
  const float* selection_bias;  // may be null
};

struct MoeSumJob {
  Tensor outputs;  // one for each choice
  const ExpertChoice* choices;
  int top_k;
  Tensor sum;
};

// For MoE: each row of a matmul's output uses the weights of its own expert.
struct ExpertRouting {
  const ExpertChoice* choices;        // null for an ordinary matmul
  const std::byte* const* addresses;  // of each expert's weights and bias
  int outputs_per_input;
};

struct MatmulJob {
  Panels weights;
  const float* bias;  // may be null
  Tensor x;
  const QuantizedBlock* x_blocks;  // of x, for quantized weights
  Epilogue epilogue;
  Tensor out;
  Activation activation = kSilu;
  ExpertRouting routing = {};
  Tensor row_mask = {};  // empty, or one value per row; where that is zero, the row of `out` is not touched
};

struct RopeTableJob {
  const Row* rows;
  Tensor out;
  float attention_factor;
  double frequencies[kMaxHeadDim / 2];
};

// A KeyTransform, or nulls.
struct KeyTransformView {
  const float* shift;
  const float* key_factors;
  const float* query_factors;
};

struct RopeAndCacheJob {
  Tensor qkv;
  NormWeights query_norm;
  NormWeights key_norm;
  NormWeights value_norm;
  Tensor cos_sin;
  KeyTransformView key_transform;
  const Row* rows;
  KvCacheView cache;
  int heads;
  Tensor queries;
};

struct ScaleQueriesJob {
  const Row* rows;
  QueryScaling scale;
  Tensor queries;
};

struct AttentionJob {
  Tensor queries;
  const float* sinks;  // may be null
  const Row* rows;
  KvCacheView cache;
  int heads;
  int splits;               // that run in parallel: 1, or all that the longest sequence has
  OnlineSoftmax* partials;  // by row, head, split and quad; null for one split
  Tensor out;
};

struct DeltaRuleJob {
  Tensor inputs;
  DeltaShape shape;
  const float* conv_weights;
  const float* decay_rates;
  const float* dt_bias;
  Index state_offset;
  const Row* rows;
  Tensor prepared;  // scratch, laid out like `inputs`
  Tensor out;
};

struct ShortConvJob {
  Tensor inputs;
  ShortConvShape shape;
  const float* weights;
  Index state_offset;
  const Row* rows;
  Tensor out;
};

void launch(Queue queue, const EmbedJob& job);
void launch(Queue queue, const GatherJob& job);
void launch(Queue queue, const NormJob& job);
void launch(Queue queue, const ElementwiseJob& job);
void launch(Queue queue, const QuantizeJob& job);
void launch(Queue queue, const MatmulJob& job);
void launch(Queue queue, const TopKRoutingJob& job);
void launch(Queue queue, const MoeSumJob& job);
void launch(Queue queue, const RopeTableJob& job);
void launch(Queue queue, const RopeAndCacheJob& job);
void launch(Queue queue, const ScaleQueriesJob& job);
void launch(Queue queue, const AttentionJob& job);
void launch(Queue queue, const DeltaRuleJob& job);
void launch(Queue queue, const ShortConvJob& job);

}  // namespace tarn::cuda
