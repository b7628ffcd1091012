#pragma once

#include "tests/ops/bounded.h"
#include "tests/ops/support.h"

// Random inputs for the operations that combine several kernels. run() gives them to a back end, and reference() works
// out the same result from the operation's published formula.
namespace tarn::test {

struct RandomLinear {
  RandomLinear(std::mt19937& random, DType weight_type, Index out_features, Index in_features, bool has_bias = false);

  Linear upload(Backend& ops) const;
  // For activations that int8 holds exactly, as it does those of exact_activations().
  BoundedRow times_exact(const BoundedRow& x) const;
  // For any others, which quantized weights round to int8.
  BoundedRow times(BoundedRow x) const;

  DType type;
  Index rows;
  Index cols;
  std::vector<std::byte> bytes;
  std::vector<float> bias;
};

struct MoeProblem {
  struct Shape {
    DType type;
    Index tokens, hidden_size, intermediate_size, experts, top_k;
    bool renormalize = true;
    bool has_extras = false;  // biases, a scale for each expert, and the clamped SwiGLU of gpt-oss
    RouterScoring scoring = RouterScoring::kSoftmaxScores;  // a sigmoid comes with a selection bias
  };

  MoeProblem(std::mt19937& random, Shape sizes);

  std::vector<float> run(const Target& target) const;
  BoundedRow reference() const;

  Shape shape;
  std::vector<float> x;
  std::vector<float> logits;
  std::vector<float> residual;
  std::vector<float> scales;
  std::vector<float> selection_bias;
  std::vector<RandomLinear> gates, ups, downs;

 private:
  BoundedRow expert_output(Index expert, const BoundedRow& input) const;
  std::vector<std::pair<Index, Bounded>> route(Index token) const;
};

// Two adapters on one layer. Row i uses the set (i + 1) % 4: the first adapter, the second, both, or neither.
struct LoraProblem {
  static constexpr Index kInFeatures = 64;
  static constexpr Index kOutFeatures = 70;
  static constexpr std::array kScales = {0.75F, -2.5F};

  LoraProblem(std::mt19937& random, DType type, Index rank, Index rows);

  static AdapterSet adapters_of(Index row) { return (row + 1) % 4; }
  std::vector<float> run(const Target& target) const;
  BoundedRow reference() const;

  Index tokens;
  std::vector<float> x;
  std::vector<float> residual;
  std::vector<RandomLinear> a, b;
};

// Several sequences for a recurrent layer. Their rows lie one after another in `inputs` and in the results.
struct RecurrentProblem {
  static constexpr Index kStateOffset = 48;  // floats of the state that are not this layer's

  using Operation = FunctionRef<void(Tensor inputs, const Batch& batch, Tensor out)>;

  RecurrentProblem(std::mt19937& random, Index cols, std::vector<Index> sequence_lengths);

  // Each step takes up to `chunk` tokens of every sequence. The buffers for the states start out full of NaN.
  std::vector<float> run_in_chunks(const Target& target, Index chunk, Index state_floats, Index output_cols,
                                   Operation operation) const;

  Index input_cols;
  std::vector<Index> lengths;
  std::vector<float> inputs;
};

struct ShortConvProblem : RecurrentProblem {
  ShortConvProblem(std::mt19937& random, ShortConvShape sizes, std::vector<Index> sequence_lengths);

  std::vector<float> run(const Target& target, Index chunk) const;
  BoundedRow reference() const;

  ShortConvShape shape;
  std::vector<float> weights;
};

struct DeltaRuleProblem : RecurrentProblem {
  DeltaRuleProblem(std::mt19937& random, DeltaShape sizes, std::vector<Index> sequence_lengths);

  std::vector<float> run(const Target& target, Index chunk) const;
  BoundedRow reference() const;

  DeltaShape shape;
  std::vector<float> conv_weights;
  std::vector<float> decay_rates;
  std::vector<float> dt_bias;

 private:
  BoundedRow convolved(Index row, Index position, Index first_channel, Index channels) const;
  void add_token(Index row, Index position, Index head, std::span<BoundedRow> columns, BoundedRow& out) const;
};

}  // namespace tarn::test
