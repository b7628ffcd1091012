#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "core/function_ref.h"
#include "ops/activation.h"
#include "ops/batch.h"
#include "ops/layers.h"

namespace tarn {

struct GraphCounts {
  Index captures;
  Index replays;
  Index eager_steps;
  Index bytes;
};

// The operations that a decoder needs. Tensors live in the back end's memory, and every temporary comes from the
// chosen allocator. A row's result never depends on the other rows of its batch.
class Backend {
 public:
  virtual ~Backend() = default;

  // `type` is the stored one, or one that floating-point weights are converted to on the way.
  virtual Matrix upload_matrix(const StoredTensor& stored, DType type) = 0;
  // A matrix for embed() alone, or one for which there is no room. It may go on referring to `stored`'s bytes.
  virtual Matrix upload_table(const StoredTensor& stored) = 0;
  virtual Floats upload_vector(std::span<const float> values) = 0;
  // Once their weights are uploaded.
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

  // These three work in place. `gates` is as wide as `x`, or has one value for a whole row.
  virtual void act_and_mul(Tensor gates, Activation activation, Tensor x) = 0;
  virtual void scale(float factor, Tensor x) = 0;
  // x = cap * tanh(x / cap)
  virtual void soft_cap(float cap, Tensor x) = 0;

  // The layers' outputs, side by side. Any but the first may be empty.
  virtual Floats linear(Tensor x, std::initializer_list<const Linear*> layers) = 0;
  // sum += layer(x)
  virtual void add_linear(Tensor x, const Linear& layer, Tensor sum) = 0;
  // activation(gate(x)) * up(x)
  virtual Floats fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation activation) = 0;
  // sum += weight * down(gated(x)), for each expert that a row uses, the weightiest first. It spoils `logits`.
  virtual void fused_moe(Tensor x, Tensor logits, const Experts& experts, Activation activation, Tensor sum) = 0;

  // A column for each adapter, with 1 in the rows that use it and 0 in the others.
  virtual void build_lora_mask(const Batch& batch, Tensor lora_mask) = 0;
  // sum += change(x), in the rows that are marked for its adapter
  virtual void add_lora(Tensor x, const LoraWeights& change, Tensor lora_mask, Tensor sum) = 0;

  // For each row, the cosines and then the sines of its position times the frequencies.
  virtual void rotation(const Batch& batch, const Rope& rotation, Tensor out) = 0;
  // Takes rows of queries, keys and values. The queries go to `queries`, and the rest into the cache. If the rows
  // end before the values, the keys serve as those too; if before the keys, nothing is stored.
  virtual void rope_and_cache_kv(Tensor qkv, const HeadTransform& transform, const Batch& batch, Index layer,
                                 Tensor queries) = 0;
  // Causal attention over the cache, which already holds this batch. Here `layer` is as KvLayout numbers them.
  // `sinks` is empty, or has for each head the score of one more key, whose value is zero.
  virtual void attention(Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out) = 0;
  // Takes each run from its state to its next state, as DeltaShape describes.
  virtual void gated_delta_rule(Tensor inputs, const DeltaRule& net, const Batch& batch, Tensor out) = 0;

  // Runs operations outside a step, with no pause between them.
  virtual void together(FunctionRef<void()> work) { work(); }
  // Runs one forward pass, within which the operations that take a batch belong. `work` is told how many rows its
  // tensors must have: the batch's, and perhaps some of padding. It must do the same for any batch with outputs.
  virtual void step(const Batch& batch, FunctionRef<void(Index rows)> work) = 0;
  // Whether those operations may also be given some of its rows, as a batch of their own.
  virtual bool can_narrow_a_step() const { return false; }

  // Runs the stretch between two attentions. A back end may record it under `key` and replay it without calling
  // `work`, so whatever crosses its edges is allocated outside it.
  virtual void graph_segment(Index /*key*/, FunctionRef<void()> work) { work(); }

  virtual std::optional<GraphCounts> graph_counts() const { return {}; }
};

}  // namespace tarn
