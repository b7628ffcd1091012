#include "ops/cpu/linear.h"

#include <algorithm>
#include <array>

#include "ops/cpu/matmul.h"

namespace tarn::cpu {

Index matmul_scratch_bytes(Index rows, Index quantized_cols, int threads) {
  const Index sums = Index{2} * threads * std::min(rows, kMaxTaskTokens) * kStripRows;
  return sums * Index{sizeof(float)} + rows * (quantized_cols / kQuantBlockSize) * Index{sizeof(QuantizedBlock)};
}

void linear(const Context& context, Tensor x, std::span<const Linear* const> layers, Tensor out) {
  Index strips = 0;
  for (const Linear* layer : layers) strips += strips_of(*layer);
  const Matmul matmul(context, x, layers, strips);
  matmul.for_each_task([&](Matmul::Task task) {
    auto layer = layers.begin();
    Index first_col = 0;
    for (; task.first_row >= strips_of(**layer) * kStripRows; ++layer) {
      task.first_row -= strips_of(**layer) * kStripRows;
      first_col += (*layer)->weights.rows;
    }
    const Tensor sums = matmul.compute(**layer, task);
    for (Index t = 0; t < sums.rows; ++t) std::copy_n(sums.row(t), sums.cols, task.destination(out, t) + first_col);
  });
}

void add_linear(const Context& context, Tensor x, const Linear& layer, Tensor sum) {
  const Matmul matmul(context, x, std::array{&layer}, strips_of(layer));
  matmul.for_each_task([&](Matmul::Task task) {
    const Tensor sums = matmul.compute(layer, task);
    for (Index t = 0; t < sums.rows; ++t) context.kernels.add(sums.row(t), 1, sums.cols, task.destination(sum, t));
  });
}

// All rows are multiplied, since gathering those that use the adapter would take more scratch. The others are skipped
// at the end, and not zeroed at the start: zero times a NaN in the adapter would still be NaN.
void add_lora(const Context& context, Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum) {
  const auto uses_adapter = [&](Index row) { return lora_mask.row(row)[lora.adapter] != 0; };
  bool is_used = false;
  for (Index row = 0; row < x.rows; ++row) is_used = is_used || uses_adapter(row);
  if (!is_used) return;
  const Floats low_rank(context.memory, x.rows, lora.a.weights.rows);
  linear(context, x, std::array{&lora.a}, low_rank);
  for (float& value : low_rank.span()) value *= lora.scale;
  const Matmul matmul(context, low_rank, std::array{&lora.b}, strips_of(lora.b));
  matmul.for_each_task([&](Matmul::Task task) {
    const Tensor sums = matmul.compute(lora.b, task);
    for (Index t = 0; t < sums.rows; ++t) {
      if (uses_adapter(task.first_token + t)) context.kernels.add(sums.row(t), 1, sums.cols, task.destination(sum, t));
    }
  });
}

void fused_gate_up(const Context& context, Tensor x, const Linear& gate, const Linear& up, Activation activation,
                   Tensor out) {
  const Matmul matmul(context, x, std::array{&gate, &up}, strips_of(gate));
  matmul.for_each_task([&](Matmul::Task task) { matmul.compute_gate_up(gate, up, activation, task, out); });
}

}  // namespace tarn::cpu
