#include "models/runtime/dry_run_backend.h"

#include <array>

#include "alloc/reserve.h"

namespace tarn {

void* DryRunBackend::DryArena::do_allocate(size_t bytes, size_t /*alignment*/) {
  const Index end = (stack_.empty() ? 0 : stack_.back().end) + padded_size(bytes);
  peak_height_ = std::max(peak_height_, end);
  return &stack_.emplace_back(Record{end, true});
}

void DryRunBackend::DryArena::do_deallocate(void* block, size_t /*bytes*/, size_t /*alignment*/) {
  static_cast<Record*>(block)->is_live = false;
  while (!stack_.empty() && !stack_.back().is_live) stack_.pop_back();
}

Index DryRunBackend::measure(StepBounds bounds, FunctionRef<void()> work) {
  bounds_ = bounds;
  work();
  return temporaries_.take_peak();
}

void DryRunBackend::use_scratch(Index bytes) { const Buffer<std::byte> scratch(temporaries_, 1, bytes); }

Matrix DryRunBackend::upload_matrix(const StoredTensor& stored, DType type) {
  weight_bytes_ += factory_.matrix_bytes(type, stored.rows, stored.cols);
  return {type, stored.rows, stored.cols, {}};
}

Matrix DryRunBackend::upload_table(const StoredTensor& stored) {
  if (!factory_.can_map_weights()) return upload_matrix(stored, stored.type);
  mapped_bytes_ += stored.bytes();
  return {stored.type, stored.rows, stored.cols, {}, stored};
}

Floats DryRunBackend::upload_vector(std::span<const float> values) {
  weight_bytes_ += static_cast<Index>(values.size_bytes());
  return {vectors_, 1, std::ssize(values)};
}

Floats DryRunBackend::gather_outputs(Tensor x, const Batch& batch) {
  return temporary(std::ssize(batch.output_rows), x.cols);
}

void DryRunBackend::add_rms_norm(Tensor x, const Norm& /*norm*/, Tensor /*sum*/) {
  use_scratch(factory_.add_rms_norm_scratch_bytes(x.cols));
}

Floats DryRunBackend::linear(Tensor x, std::initializer_list<const Linear*> layers) {
  Index cols = 0;
  for (const Linear* layer : layers) cols += layer->weights.rows;
  Floats out = temporary(x.rows, cols);
  use_scratch(factory_.matmul_scratch_bytes(x.rows, layers));
  return out;
}

void DryRunBackend::add_linear(Tensor x, const Linear& layer, Tensor /*sum*/) {
  use_scratch(factory_.matmul_scratch_bytes(x.rows, std::array{&layer}));
}

Floats DryRunBackend::fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation /*activation*/) {
  Floats out = temporary(x.rows, gate.weights.rows);
  use_scratch(factory_.matmul_scratch_bytes(x.rows, std::array{&gate, &up}));
  return out;
}

void DryRunBackend::fused_moe(Tensor x, Tensor /*logits*/, const Experts& experts, Activation /*activation*/,
                              Tensor /*sum*/) {
  use_scratch(factory_.moe_scratch_bytes(x.rows, experts));
}

void DryRunBackend::add_lora(Tensor x, const LoraWeights& lora, Tensor /*lora_mask*/, Tensor sum) {
  add_linear(linear(x, {&lora.a}), lora.b, sum);
}

void DryRunBackend::attention(Tensor queries, const Floats& /*sinks*/, const Batch& batch, Index layer,
                              Tensor /*out*/) {
  const LayerLayout kv = batch.kv.of(layer);
  use_scratch(factory_.attention_scratch_bytes(queries.rows, kv, queries.cols / kv.head_dim, bounds_.context));
}

// Every back end first convolves the inputs into a buffer of their size.
void DryRunBackend::gated_delta_rule(Tensor inputs, const DeltaRule& /*net*/, const Batch& /*batch*/, Tensor /*out*/) {
  use_scratch(inputs.rows * inputs.cols * Index{sizeof(float)});
}

void DryRunBackend::step(const Batch& batch, FunctionRef<void(Index rows)> work) {
  const Buffer<std::byte> inputs(temporaries_, 1, factory_.step_input_bytes(batch.rows(), bounds_.block_table_entries));
  work(batch.rows());
}

}  // namespace tarn
