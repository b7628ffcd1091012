#include "ops/cpu/moe.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/portable_math.h"
#include "ops/cpu/matmul.h"

namespace tarn::cpu {
namespace {

// One of the experts that a token uses.
struct Choice {
  int expert;
  float weight;
  Index place;  // among the rows that are grouped by expert
};

// The highest first, and of equals the first. It spoils `logits`.
void choose(std::span<float> logits, bool normalizes, std::span<Choice> choices) {
  const double top = std::ranges::max(logits);
  double total = 0;
  for (size_t i = 0; !normalizes && i < logits.size(); ++i) total += portable::exp(logits[i] - top);
  for (Choice& choice : choices) {
    const auto best = std::ranges::max_element(logits);
    const double weight = portable::exp(std::exchange(*best, -INFINITY) - top);
    choice = {static_cast<int>(best - logits.begin()), static_cast<float>(weight), 0};
    total += normalizes ? weight : 0;
  }
  for (Choice& choice : choices) choice.weight /= static_cast<float>(total);
}

// One that stays in its file, if any does, since that needs more scratch.
const Linear& example_of(const Experts& experts, Linear Expert::*layer) {
  const auto is_mapped = [&](const Expert& expert) { return (expert.*layer).weights.is_mapped(); };
  const auto found = std::ranges::find_if(experts.each, is_mapped);
  return (found == experts.each.end() ? experts.each.front() : *found).*layer;
}

// Which rows go to which experts, with a copy of a row for each.
class Routing {
 public:
  Routing(const Context& context, Tensor logits, const Experts& experts)
      : context_(context), experts_(experts), choices_(context.memory, logits.rows, experts.used) {
    context.parallel_for(logits.rows, [&](Index row, int /*thread*/) {
      choose({logits.row(row), experts.each.size()}, experts.normalizes, choices_of(row));
    });
    for (Choice& choice : choices_.span()) {
      choice.place = ends_[choice.expert]++;
      if (experts.scales.size() > 0) choice.weight *= experts.scales.data()[choice.expert];
    }
    for (int expert = 0; expert < std::ssize(experts.each); ++expert) {
      if (ends_[expert] > 0) busy_[busy_count_++] = expert;
      ends_[expert] += start_of(expert);
    }
    for (Choice& choice : choices_.span()) choice.place += start_of(choice.expert);
  }

  std::span<Choice> choices_of(Index row) const { return {choices_.row(row), static_cast<size_t>(experts_.used)}; }

  // For the product of grouped rows with these matrices of their experts, which are alike in size.
  template <class... Layers>
  void multiply(Tensor grouped, FunctionRef<void(const Matmul&, const Expert&, Matmul::Task)> work,
                Layers... layers) const {
    const std::array examples = {&example_of(experts_, layers)...};
    const Index strips = strips_of(*examples.front());
    const Matmul product(context_, grouped, examples, strips * busy_count_);
    const Index parts = strips * kStripRows / product.task_rows();
    context_.parallel_for(busy_count_ * parts, [&](Index index, int thread) {
      const int expert = busy_[index / parts];
      for (Index first = start_of(expert); first < ends_[expert]; first += product.task_tokens()) {
        const Index tokens = std::min(product.task_tokens(), ends_[expert] - first);
        work(product, experts_.each[expert], {index % parts * product.task_rows(), first, tokens, thread});
      }
    });
  }

 private:
  Index start_of(int expert) const { return expert == 0 ? 0 : ends_[expert - 1]; }

  const Context& context_;
  const Experts& experts_;
  Buffer<Choice> choices_;
  std::array<Index, kMaxExperts> ends_ = {};  // of each expert's rows
  std::array<int, kMaxExperts> busy_ = {};    // the experts that have any
  Index busy_count_ = 0;
};

}  // namespace

Index moe_scratch_bytes(Index rows, const Experts& experts, int threads) {
  const Index choices = rows * experts.used;
  const std::array gate_up = {&example_of(experts, &Expert::gate), &example_of(experts, &Expert::up)};
  const std::array down = {&example_of(experts, &Expert::down)};
  const Matrix& gate = gate_up.front()->weights;
  return choices * (Index{sizeof(Choice)} + (gate.cols + gate.rows) * Index{sizeof(float)}) +
         std::max(Matmul::scratch_bytes(choices, gate_up, threads), Matmul::scratch_bytes(choices, down, threads));
}

void fused_moe(const Context& context, Tensor x, Tensor logits, const Experts& experts, Activation activation,
               Tensor sum) {
  const Routing routing(context, logits, experts);
  const Floats grouped(context.memory, x.rows * experts.used, x.cols);
  const Floats hidden(context.memory, grouped.rows(), experts.each.front().gate.weights.rows);
  context.parallel_for(x.rows, [&](Index row, int /*thread*/) {
    for (const Choice& choice : routing.choices_of(row)) std::copy_n(x.row(row), x.cols, grouped.row(choice.place));
  });
  const auto widen = [&](const Matmul& product, const Expert& expert, Matmul::Task task) {
    product.compute_gated(expert.gate, expert.up, activation, task, hidden);
  };
  const auto narrow = [&](const Matmul& product, const Expert& expert, Matmul::Task task) {
    const Tensor sums = product.compute(expert.down, task);
    for (Index t = 0; t < sums.rows; ++t) std::copy_n(sums.row(t), sums.cols, task.destination(grouped, t));
  };
  routing.multiply(grouped, widen, &Expert::gate, &Expert::up);
  routing.multiply(hidden, narrow, &Expert::down);
  context.parallel_for(x.rows, [&](Index row, int /*thread*/) {
    for (const Choice& choice : routing.choices_of(row))
      context.kernels.add(grouped.row(choice.place), choice.weight, x.cols, sum.row(row));
  });
}

}  // namespace tarn::cpu
