#pragma once

#include "core/dtype.h"
#include "ops/activation.h"
#include "ops/delta_shape.h"
#include "ops/kv_layout.h"
#include "ops/quant/panel.h"
#include "ops/quant/quantized_block.h"

namespace tarn::cpu {

inline constexpr Index kPartialSums = 16;   // every long sum of floats has this many parts, whatever the vector width
inline constexpr Index kChunkTokens = 512;  // attention is summed in chunks of keys at fixed positions

static_assert(kBlockTokens == kStripRows, "a cache block's keys are multiplied as one strip");

// The rows of activations in a product. Floating-point weights read `values`, and quantized ones read `blocks`.
struct Operand {
  Index rows;
  Index cols;
  const float* values;
  Index stride;                  // of values
  const QuantizedBlock* blocks;  // contiguous
};

// Queries that share one KV head of one sequence.
struct AttentionJob {
  DType key_type;
  DType value_type;
  std::byte* const* blocks;
  Index keys_at;  // within a block
  Index values_at;
  Operand queries;  // scaled, and padded like the cache's heads
  Index first_position;
  Index queries_per_token;
  Index window;
};

// An unfinished softmax for one query is a row of floats: the weighted sum of the values (as wide as the padded head),
// the partial sums of the weights, the largest score, to which all weights are relative, and the factor by which the
// latest block of keys shrinks the sums before it.
inline constexpr Index kSoftmaxExtra = 2 * kPartialSums;

// The channels of one token and of those before it.
struct ConvolutionJob {
  const float* inputs[kMaxConvKernelSize];  // the oldest first
  Index first_tap;                          // those before it would lie before the text
  Index conv_kernel_size;
  const float* weights;
  Index channels;
};

// Consecutive tokens, for one slab of a delta net's memory. The next token's inputs lie `stride` further on.
struct SlabJob {
  Index tokens;
  Index key_size;
  const float* query;
  const float* key;
  const float* value;
  const float* strength;
  const float* decay;
  Index stride;
  const float* slab;
  float* next_slab;  // may be the same
  float* out;
  Index out_stride;
};

// The work of one thread. There is a table for each instruction set, and all give the same bits.
struct Kernels {
  const char* isa;

  void (*quantize_activations)(const float* x, Index count, QuantizedBlock* out);
  // Writes blocks as a file stores them, of f32, f16, q8_0 or q4_0. `count` is a multiple of kQuantSpan.
  void (*encode)(DType type, const float* x, Index count, std::byte* out);

  // sums[t * kStripRows + r] = row r of the strip · row t of x
  void (*multiply)(DType type, const std::byte* strip, const Operand& x, float* sums);
  // The same for one token and the kPanelRows rows from `first_row` on, where strips are too few for the threads.
  void (*multiply_panel)(DType type, const std::byte* strip, Index first_row, const Operand& x, float* sums);

  // Attends to one chunk of keys, and writes a softmax state for each query. `scores` is kBlockTokens floats a query.
  void (*attend)(const AttentionJob& job, Index chunk, float* scores, float* states);
  void (*merge_softmax)(const float* state, Index width, float* total);
  void (*finish_softmax)(const float* state, float sink, Index width, Index count, float* out);

  // SiLU of the convolution for some channels, which are then brought to `length` unless that is zero.
  void (*convolve)(const ConvolutionJob& job, Index first, Index count, float length, float* out);
  void (*run_slab)(SlabJob job);

  // These three may work in place.
  void (*rms_norm)(const float* x, const float* weight, float epsilon, Index count, float* out);
  void (*rotate)(const float* x, const float* cos_sin, Index count, float* out);
  void (*gate)(Activation activation, const float* gates, const float* x, Index count, float* out);

  void (*gate_all)(Activation activation, float gate, Index count, float* x);
  void (*soft_cap)(float cap, Index count, float* x);
  void (*add)(const float* x, float factor, Index count, float* sum);

  // One head of a KeyTransform, in place. `shift` may be null.
  void (*mix)(const float* shift, const float* factors, Index count, float* x);

  float (*max)(const float* x, Index count);
  // The sum of exp((x - offset) * factor).
  float (*exp_sum)(const float* x, Index count, float offset, float factor);
};

}  // namespace tarn::cpu
