#include "ops/cpu/moe.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/portable_math.h"
#include "ops/cpu/matmul.h"

namespace tarn::cpu {
namespace {

// One of the experts that a token uses.
struct ExpertChoice {
  int expert;
  float weight;
  Index grouped_row;  // among the rows that are grouped by expert
};

// Top-k routing: the highest logit comes first, and the lowest index wins a tie. It overwrites `logits`. Even with NaNs
// among them, every index is in range.
void softmax_routing(std::span<float> logits, bool renormalize, std::span<ExpertChoice> choices) {
  const double max_logit = std::ranges::max(logits);
  double total = 0;
  for (size_t i = 0; !renormalize && i < logits.size(); ++i) total += portable::exp(logits[i] - max_logit);
  for (ExpertChoice& choice : choices) {
    const auto best = std::ranges::max_element(logits);
    const double weight = portable::exp(std::exchange(*best, -INFINITY) - max_logit);
    choice = {static_cast<int>(best - logits.begin()), static_cast<float>(weight), 0};
    total += renormalize ? weight : 0;
  }
  for (ExpertChoice& choice : choices) choice.weight /= static_cast<float>(total);
}

// The same for sigmoid scores. `bias` may be null.
void sigmoid_routing(std::span<float> logits, const float* bias, bool renormalize, std::span<ExpertChoice> choices) {
  for (float& logit : logits) logit = static_cast<float>(1 / (1 + portable::exp(-logit)));
  const auto biased = [&](const float& score) {
    return bias == nullptr ? score : score + bias[&score - logits.data()];
  };
  float total = kSigmoidTotalEpsilon;
  for (ExpertChoice& choice : choices) {
    const auto best = std::ranges::max_element(logits, {}, biased);
    choice = {static_cast<int>(best - logits.begin()), std::exchange(*best, -INFINITY), 0};
    total += choice.weight;
  }
  for (ExpertChoice& choice : choices) choice.weight /= renormalize ? total : 1;
}

// One that stays in its file, if any does, since that needs more scratch.
const Linear& example_of(const Experts& experts, Linear Expert::*layer) {
  const auto is_mapped = [&](const Expert& expert) { return (expert.*layer).weights.is_mapped(); };
  const auto found = std::ranges::find_if(experts.all, is_mapped);
  return (found == experts.all.end() ? experts.all.front() : *found).*layer;
}

// Sorts the (token, expert) pairs by expert, so that each expert gets consecutive rows.
class Routing {
 public:
  Routing(const Context& context, Tensor logits, const Experts& experts)
      : context_(context), experts_(experts), choices_(context.memory, logits.rows, experts.top_k) {
    context.parallel_for(logits.rows, [&](Index row, int /*thread*/) {
      const std::span<float> own = {logits.row(row), experts.all.size()};
      if (experts.scoring == RouterScoring::kSoftmaxScores)
        return softmax_routing(own, experts.renormalize, choices_of(row));
      sigmoid_routing(own, experts.selection_bias.data(), experts.renormalize, choices_of(row));
    });
    for (ExpertChoice& choice : choices_.span()) {
      choice.grouped_row = ends_[choice.expert]++;
      if (experts.scales.size() > 0) choice.weight *= experts.scales.data()[choice.expert];
    }
    for (int expert = 0; expert < std::ssize(experts.all); ++expert) {
      if (ends_[expert] > 0) active_[active_count_++] = expert;
      ends_[expert] += start_of(expert);
    }
    for (ExpertChoice& choice : choices_.span()) choice.grouped_row += start_of(choice.expert);
  }

  std::span<ExpertChoice> choices_of(Index row) const {
    return {choices_.row(row), static_cast<size_t>(experts_.top_k)};
  }

  // A grouped GEMM: multiplies each expert's rows by its own `layers`.
  template <class... Layers>
  void grouped_gemm(Tensor grouped, FunctionRef<void(const Matmul&, const Expert&, Matmul::Task)> work,
                    Layers... layers) const {
    const std::array examples = {&example_of(experts_, layers)...};
    const Index strips = strips_of(*examples.front());
    const Matmul matmul(context_, grouped, examples, strips * active_count_);
    const Index parts = strips * kStripRows / matmul.task_rows();
    context_.parallel_for(active_count_ * parts, [&](Index index, int thread) {
      const int expert = active_[index / parts];
      for (Index first = start_of(expert); first < ends_[expert]; first += matmul.task_tokens()) {
        const Index tokens = std::min(matmul.task_tokens(), ends_[expert] - first);
        work(matmul, experts_.all[expert], {index % parts * matmul.task_rows(), first, tokens, thread});
      }
    });
  }

 private:
  Index start_of(int expert) const { return expert == 0 ? 0 : ends_[expert - 1]; }

  const Context& context_;
  const Experts& experts_;
  Buffer<ExpertChoice> choices_;
  std::array<Index, kMaxExperts> ends_ = {};  // of each expert's rows
  std::array<int, kMaxExperts> active_ = {};  // the experts that have rows
  Index active_count_ = 0;
};

}  // namespace

Index moe_scratch_bytes(Index rows, const Experts& experts, int threads) {
  const Index choices = rows * experts.top_k;
  const std::array gate_up = {&example_of(experts, &Expert::gate), &example_of(experts, &Expert::up)};
  const std::array down = {&example_of(experts, &Expert::down)};
  const Matrix& gate = gate_up.front()->weights;
  return choices * (Index{sizeof(ExpertChoice)} + (gate.cols + gate.rows) * Index{sizeof(float)}) +
         std::max(Matmul::scratch_bytes(choices, gate_up, threads), Matmul::scratch_bytes(choices, down, threads));
}

void fused_moe(const Context& context, Tensor x, Tensor logits, const Experts& experts, Activation activation,
               Tensor sum) {
  const Routing routing(context, logits, experts);
  const Floats grouped(context.memory, x.rows * experts.top_k, x.cols);
  const Floats hidden(context.memory, grouped.rows(), experts.all.front().gate.weights.rows);
  context.parallel_for(x.rows, [&](Index row, int /*thread*/) {
    for (const ExpertChoice& choice : routing.choices_of(row))
      std::copy_n(x.row(row), x.cols, grouped.row(choice.grouped_row));
  });
  const auto gate_up = [&](const Matmul& matmul, const Expert& expert, Matmul::Task task) {
    matmul.compute_gate_up(expert.gate, expert.up, activation, task, hidden);
  };
  const auto down = [&](const Matmul& matmul, const Expert& expert, Matmul::Task task) {
    const Tensor sums = matmul.compute(expert.down, task);
    for (Index t = 0; t < sums.rows; ++t) std::copy_n(sums.row(t), sums.cols, task.destination(grouped, t));
  };
  routing.grouped_gemm(grouped, gate_up, &Expert::gate, &Expert::up);
  routing.grouped_gemm(hidden, down, &Expert::down);
  context.parallel_for(x.rows, [&](Index row, int /*thread*/) {
    for (const ExpertChoice& choice : routing.choices_of(row))
      context.kernels.add(grouped.row(choice.grouped_row), choice.weight, x.cols, sum.row(row));
  });
}

}  // namespace tarn::cpu
