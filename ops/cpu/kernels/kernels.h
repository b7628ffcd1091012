#pragma once

#include "core/dtype.h"
#include "ops/activation.h"
#include "ops/delta_shape.h"
#include "ops/kv_layout.h"
#include "ops/quant/panel.h"
#include "ops/quant/quantized_block.h"

namespace tarn::cpu {

inline constexpr Index kPartialSums = 16;   // every long sum of floats has this many parts, whatever the vector width
inline constexpr Index kSplitTokens = 512;  // flash-decoding splits; fixed, so that the bits are too

static_assert(kBlockTokens == kStripRows, "a KV cache block's keys are multiplied as one strip");

// The activations of a matmul. Floating-point weights read `values`, and quantized ones read `blocks`.
struct Operand {
  Index rows;
  Index cols;
  const float* values;
  Index stride;                  // of values
  const QuantizedBlock* blocks;  // contiguous
};

// A query whose head is quantized to int8: query = scale * codes.
struct QueryScale {
  float scale;
  std::int32_t sum;  // of the codes, to be multiplied by the keys' zero point
};

// Queries that read the same blocks of one KV head. They lie one after another, token by token.
struct AttentionJob {
  DType key_type;
  DType value_type;
  std::byte* const* blocks;  // of the last token
  Index keys_offset;         // within a block
  Index values_offset;
  Index padded_dim;
  Index window;

  Index tokens;
  Index queries_per_token;
  const Index* positions;          // of each token; ascending, but for those that see the whole split
  const float* queries;            // scaled and padded, for floating-point keys
  const std::int8_t* query_codes;  // from quantize_query(), for quantized keys
  const QueryScale* query_scales;
};

// The online softmax of one query is a row of floats: the weighted sum of the values (as wide as the padded head), the
// partial sums of the weights, the maximum score, to which all weights are relative, and two factors that concern the
// latest block of keys.
inline constexpr Index kSoftmaxExtra = 2 * kPartialSums;

// The inputs of the causal convolution at one token.
struct ConvolutionJob {
  const float* inputs[kMaxConvKernelSize];  // the oldest first
  Index first_tap;                          // earlier taps would lie before position zero
  Index conv_kernel_size;
  const float* weights;
  Index channels;
};

// Consecutive tokens, for one tile of a head's state. The next token's inputs lie `stride` further on.
struct DeltaRuleJob {
  Index tokens;
  Index key_head_dim;
  const float* query;
  const float* key;
  const float* value;
  const float* beta;
  const float* decay;
  Index stride;
  const float* tile;
  float* next_tile;  // may be the same
  float* out;
  Index out_stride;
};

// The dispatch table of the single-threaded kernels. Each instruction set has one, and all give the same bits.
struct Kernels {
  const char* isa;

  void (*quantize_activations)(const float* x, Index count, QuantizedBlock* out);
  // Writes blocks as a file stores them, of f32, f16, q8_0 or q4_0. `count` is a multiple of kQuantBlockSize.
  void (*encode)(DType type, const float* x, Index count, std::byte* out);

  // sums[t * kStripRows + r] = row r of the strip · row t of x
  void (*matmul)(DType type, const std::byte* strip, const Operand& x, float* sums);
  // A GEMV with just the kPanelRows rows from `first_row` on, for when there are fewer strips than threads.
  void (*gemv_panel)(DType type, const std::byte* strip, Index first_row, const Operand& x, float* sums);

  // An orthonormal rotation of a padded head, in place, which is its own inverse. A quantized KV cache holds its keys
  // and values rotated.
  void (*hadamard)(Index padded_dim, float* x);
  // These three quantize a head that has been rotated. `keys` and `values` are those of one KV head in a block.
  QueryScale (*quantize_query)(const float* x, Index padded_dim, std::int8_t* codes);
  void (*store_quantized_key)(DType type, const float* x, Index padded_dim, Index slot, std::byte* keys);
  void (*store_quantized_value)(DType type, const float* x, Index padded_dim, Index slot, std::byte* values);

  // Attends to one split of the keys, and writes each query's online softmax. `scores` has kBlockTokens floats per
  // query.
  void (*attend)(const AttentionJob& job, Index split, float* scores, float* states);
  void (*merge_softmax)(const float* state, Index padded_dim, float* total);
  void (*finish_softmax)(const float* state, float sink, Index padded_dim, Index count, float* out);

  // The convolution and SiLU for some channels, which are then scaled to an L2 norm of `length`, unless that is zero.
  void (*causal_conv)(const ConvolutionJob& job, Index first, Index count, float length, float* out);
  void (*gated_delta_rule)(DeltaRuleJob job);

  // These three may work in place.
  void (*rms_norm)(const float* x, const float* weight, float epsilon, Index count, float* out);
  void (*rope)(const float* x, const float* cos_sin, Index count, float* out);
  void (*act_and_mul)(Activation activation, const float* gates, const float* x, Index count, float* out);

  void (*act_and_mul_broadcast)(Activation activation, float gate, Index count, float* x);
  void (*soft_cap)(float cap, Index count, float* x);
  void (*add)(const float* x, float factor, Index count, float* sum);

  // The shift and factors of a KeyTransform for one head, in place. `shift` may be null.
  void (*smooth_head)(const float* shift, const float* factors, Index count, float* x);

  float (*max)(const float* x, Index count);
  // The sum of exp((x - offset) * factor), over the x that are not below `floor`, which is finite.
  float (*exp_sum)(const float* x, Index count, float offset, float factor, float floor);
};

}  // namespace tarn::cpu
