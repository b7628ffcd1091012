#include "ops/cpu/matmul.h"

#include <algorithm>

namespace tarn::cpu {
namespace {

constexpr Index kTokenMultiple = 12;
constexpr Index kQuantizeTaskCols = 512;

// With fewer strips than this for each thread, a GEMV's last ones would leave most threads idle.
constexpr Index kMinStripsPerThread = 2;

// With few strips for many threads, the tokens are divided more finely.
Index task_tokens_for(Index tokens, Index strips, int threads) {
  const Index share = ceil_div(tokens, ceil_div(threads, strips));
  return std::min({tokens, share > kTokenMultiple ? round_up(share, kTokenMultiple) : share, kMaxTaskTokens});
}

Index mapped_strip_bytes(std::span<const Linear* const> layers) {
  Index most = 0;
  for (const Linear* layer : layers) most = std::max(most, kStripRows * layer->weights.mapped.row_bytes());
  return most;
}

}  // namespace

Matmul::Matmul(const Context& context, Tensor x, std::span<const Linear* const> layers, Index strips)
    : context_(context),
      x_(x),
      strips_(strips),
      task_tokens_(task_tokens_for(x.rows, strips, context.threads)),
      task_rows_(x.rows == 1 && strips < kMinStripsPerThread * context.threads ? kPanelRows : kStripRows),
      sums_(context.memory, Index{2} * context.threads, task_tokens_ * kStripRows),
      repacked_(context.memory, context.threads, mapped_strip_bytes(layers)) {
  if (!any_is_quantized(layers)) return;
  blocks_ = Buffer<QuantizedBlock>(context.memory, x.rows, x.cols / kQuantBlockSize);
  // A few long rows are divided too, or they would be serial time. For short ones, synchronizing would cost more.
  const Index task_cols = x.rows < context.threads && x.cols >= 4 * kQuantizeTaskCols ? kQuantizeTaskCols : x.cols;
  context.for_each_segment(x.rows, x.cols, task_cols, [&](Index row, Index first, Index count) {
    context.kernels.quantize_activations(x.row(row) + first, count, blocks_.row(row) + first / kQuantBlockSize);
  });
}

Index Matmul::scratch_bytes(Index rows, std::span<const Linear* const> layers, int threads) {
  const Index sums = Index{2} * threads * std::min(rows, kMaxTaskTokens) * kStripRows;
  const Index blocks = any_is_quantized(layers) ? rows * (layers.front()->weights.cols / kQuantBlockSize) : 0;
  return sums * Index{sizeof(float)} + threads * mapped_strip_bytes(layers) + blocks * Index{sizeof(QuantizedBlock)};
}

// Consecutive tasks share their tokens, so that those stay in the CPU cache.
void Matmul::for_each_task(FunctionRef<void(Task)> work) const {
  const Index parts = strips_ * kStripRows / task_rows_;
  context_.parallel_for(parts * ceil_div(x_.rows, task_tokens_), [&](Index index, int thread) {
    const Index first_token = index / parts * task_tokens_;
    work({index % parts * task_rows_, first_token, std::min(task_tokens_, x_.rows - first_token), thread});
  });
}

Tensor Matmul::compute(const Linear& layer, const Task& task, int slot) const {
  const Matrix& weights = layer.weights;
  const Index rows = std::clamp<Index>(weights.rows - task.first_row, 0, task_rows_);
  const Tensor sums = {sums_.row(2 * task.thread + slot), rows == 0 ? 0 : task.tokens, rows, kStripRows};
  if (rows == 0) return sums;
  const Operand x = {task.tokens, x_.cols, x_.row(task.first_token), x_.stride, blocks_.row(task.first_token)};
  const std::byte* strip = strip_of(weights, task);
  if (task_rows_ == kStripRows) {
    context_.kernels.matmul(weights.type, strip, x, sums.data);
  } else {
    context_.kernels.gemv_panel(weights.type, strip, task.first_row % kStripRows, x, sums.data);
  }
  if (layer.bias.size() > 0) {
    for (Index t = 0; t < sums.rows; ++t)
      context_.kernels.add(layer.bias.data() + task.first_row, 1, sums.cols, sums.row(t));
  }
  return sums;
}

void Matmul::compute_gate_up(const Linear& gate, const Linear& up, Activation activation, const Task& task,
                             Tensor out) const {
  const Tensor gates = compute(gate, task, 0);
  const Tensor ups = compute(up, task, 1);
  for (Index t = 0; t < gates.rows; ++t)
    context_.kernels.act_and_mul(activation, gates.row(t), ups.row(t), gates.cols, task.destination(out, t));
}

// A matrix that stays in its file is repacked each time, which is slow and gives the same bits.
const std::byte* Matmul::strip_of(const Matrix& weights, const Task& task) const {
  const Index first = task.first_row / kStripRows * kStripRows;
  if (!weights.is_mapped()) return weights.packed.row(first);
  for (Index row = task.first_row; row < task.first_row + task_rows_; row += kPanelRows)
    pack_panel(weights.mapped, row, repacked_.row(task.thread), row - first);
  return repacked_.row(task.thread);
}

}  // namespace tarn::cpu
