#include "ops/cpu/linear.h"

#include <algorithm>
#include <array>

#include "ops/cpu/matmul.h"

namespace tarn::cpu {

void linear(const Context& context, Tensor x, std::span<const Linear* const> layers, Tensor out) {
  Index strips = 0;
  for (const Linear* layer : layers) strips += strips_of(*layer);
  const Matmul product(context, x, layers, strips);
  product.for_each_task([&](Matmul::Task task) {
    auto layer = layers.begin();
    Index first_col = 0;
    for (; task.first_row >= strips_of(**layer) * kStripRows; ++layer) {
      task.first_row -= strips_of(**layer) * kStripRows;
      first_col += (*layer)->weights.rows;
    }
    const Tensor sums = product.compute(**layer, task);
    for (Index t = 0; t < sums.rows; ++t) std::copy_n(sums.row(t), sums.cols, task.destination(out, t) + first_col);
  });
}

void add_linear(const Context& context, Tensor x, const Linear& layer, Tensor sum) {
  const Matmul product(context, x, std::array{&layer}, strips_of(layer));
  product.for_each_task([&](Matmul::Task task) {
    const Tensor sums = product.compute(layer, task);
    for (Index t = 0; t < sums.rows; ++t) context.kernels.add(sums.row(t), 1, sums.cols, task.destination(sum, t));
  });
}

void add_lora(const Context& context, Tensor x, const LoraWeights& change, Tensor lora_mask, Tensor sum) {
  bool is_used = false;
  for (Index row = 0; row < x.rows; ++row) is_used = is_used || lora_mask.row(row)[change.adapter] != 0;
  if (!is_used) return;
  const Index rank = change.down.weights.rows;
  const Floats narrow(context.memory, x.rows, rank);
  linear(context, x, std::array{&change.down}, narrow);
  for (Index row = 0; row < x.rows; ++row) {
    for (float& value : std::span(narrow.row(row), rank))
      value = lora_mask.row(row)[change.adapter] == 0 ? 0 : value * change.scale;
  }
  add_linear(context, narrow, change.up, sum);
}

void fused_gate_up(const Context& context, Tensor x, const Linear& gate, const Linear& up, Activation activation,
                   Tensor out) {
  const Matmul product(context, x, std::array{&gate, &up}, strips_of(gate));
  product.for_each_task([&](Matmul::Task task) { product.compute_gated(gate, up, activation, task, out); });
}

}  // namespace tarn::cpu
