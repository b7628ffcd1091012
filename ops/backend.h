#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "core/function_ref.h"
#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/layers.h"

namespace tarn {

namespace cpu {
class ScalingModel;
}  // namespace cpu

struct GraphCounts {
  Index captures;
  Index replays;
  Index eager_steps;
  Index bytes;
};

// The operations that a decoder needs. Tensors live in the back end's memory, and every temporary comes from the chosen
// allocator.
//
// They are batch-invariant: a row's bits do not depend on what else is in its batch, and a NaN in one sequence or
// adapter reaches no other. Within a sequence, a NaN in an attention value can also reach the earlier rows of the same
// step.
class Backend {
 public:
  virtual ~Backend() = default;

  // `type` is the stored type, or the one to convert floating-point weights to.
  virtual Matrix upload_matrix(const StoredTensor& stored, DType type) = 0;
  // For an embedding table, or a matrix that does not fit in memory. The result may keep pointing into `stored`.
  virtual Matrix upload_table(const StoredTensor& stored) = 0;
  virtual Floats upload_vector(std::span<const float> values) = 0;
  // Call it once the experts' weights are uploaded.
  virtual void prepare(Experts& /*experts*/) {}
  // Valid while `x` is, until the next call. The rows of `x` must be contiguous.
  virtual std::span<const float> read_back(Tensor x) = 0;

  virtual Floats temporary(Index rows, Index cols) = 0;
  virtual Floats zeros(Index rows, Index cols) = 0;
  // The batch's output rows, and perhaps rows of padding after them.
  virtual Floats gather_outputs(Tensor x, const Batch& batch) = 0;
  virtual void embed(const Matrix& table, float scale, const Batch& batch, Tensor out) = 0;
  virtual Floats rms_norm(Tensor x, const Norm& norm) = 0;
  // sum += rms_norm(x)
  virtual void add_rms_norm(Tensor x, const Norm& norm, Tensor sum) = 0;

  // These three work in place. `gates` is as wide as `x`, or has one value for each row.
  virtual void act_and_mul(Tensor gates, Activation activation, Tensor x) = 0;
  virtual void scale(float factor, Tensor x) = 0;
  // x = cap * tanh(x / cap)
  virtual void soft_cap(float cap, Tensor x) = 0;

  // A matmul with each layer, with the outputs concatenated. Any layer but the first may be empty.
  virtual Floats linear(Tensor x, std::initializer_list<const Linear*> layers) = 0;
  // sum += layer(x)
  virtual void add_linear(Tensor x, const Linear& layer, Tensor sum) = 0;
  // activation(gate(x)) * up(x)
  virtual Floats fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation activation) = 0;
  // MoE with top-k routing: sum += weight * down(activation(gate(x)) * up(x)) for each of a row's experts, in order of
  // descending score. It overwrites the router's `logits`.
  virtual void fused_moe(Tensor x, Tensor logits, const Experts& experts, Activation activation, Tensor sum) = 0;

  // A column for each adapter, with 1 in the rows that use it and 0 in the others.
  virtual void build_lora_mask(const Batch& batch, Tensor lora_mask) = 0;
  // sum += scale * B(A(x)), in the rows that use this adapter. The other rows are not touched.
  virtual void add_lora(Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum) = 0;

  // RoPE's table: for each row, the cosines and then the sines of its position times the frequencies.
  virtual void rope_table(const Batch& batch, const Rope& rope, Tensor out) = 0;
  // Applies the norms and RoPE to rows of queries, keys and values. The queries go to `queries`, and the keys and
  // values into the KV cache. If `qkv` has no values, the keys serve as values too; if it has no keys either, nothing
  // is stored.
  virtual void rope_and_cache_kv(Tensor qkv, const HeadTransform& transform, const Batch& batch, Index layer,
                                 Tensor queries) = 0;
  virtual void scale_queries(const Batch& batch, QueryScaling scale, Tensor queries) = 0;
  // Causal paged attention over the KV cache, which already holds this batch. `layer` is as KvLayout numbers them.
  // `sinks` is empty, or has an attention sink for each head: the logit of an extra key whose value is zero.
  virtual void attention(Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out) = 0;
  // Advances each sequence from its `state` to its `next_state`, as DeltaShape describes.
  virtual void gated_delta_rule(Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out) = 0;
  // Likewise, as ShortConvShape describes.
  virtual void gated_short_conv(Tensor inputs, const ShortConv& conv, const Batch& batch, Tensor out) = 0;

  // For work that stays on the host, such as sampling: calls task(index) for each index below `count`, on the back
  // end's threads if it has any. Tasks must not throw.
  virtual void parallel_for_on_host(Index count, FunctionRef<void(Index index)> task) {
    for (Index index = 0; index < count; ++index) task(index);
  }
  // Keeps the threads ready between the operations in `work`, as step() does for a forward pass.
  virtual void parallel_region(FunctionRef<void()> work) { work(); }
  // Runs one forward pass; operations that take a batch may be called only within it. `work` is told how many rows its
  // tensors must have: the batch's, plus any padding. So that a CUDA graph can replay it, it must call the same
  // operations for every batch that has output rows.
  virtual void step(const Batch& batch, FunctionRef<void(Index rows)> work) = 0;
  // Whether operations within a step may be given a subset of its rows, as a batch of their own.
  virtual bool can_run_row_subset() const { return false; }

  // Runs the operations between two attentions, as one segment of a piecewise CUDA graph. A back end may capture it
  // under `key` and replay it without calling `work`, so tensors that enter or leave it must be allocated outside it.
  virtual void graph_segment(Index /*key*/, FunctionRef<void()> work) { work(); }

  virtual std::optional<GraphCounts> graph_counts() const { return {}; }

  // For predicting the speed on more cores. Until this is called with null, a CPU back end divides its work as if it
  // had the ScalingModel's threads, and that runs and times the tasks.
  virtual void set_scaling_model(cpu::ScalingModel* /*model*/) {}
};

}  // namespace tarn
