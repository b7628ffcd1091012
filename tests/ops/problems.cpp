#include "tests/ops/problems.h"

#include <numeric>

#include "tests/ops/oracles.h"

namespace tarn::test {
namespace {

std::span<const float> row_in(const std::vector<float>& values, Index row, Index cols) {
  return std::span(values).subspan(row * cols, cols);
}

double largest_magnitude_in(std::span<const Bounded> values) {
  double largest = 0;
  for (const Bounded x : values) largest = std::max(largest, std::abs(x.value) + x.error);
  return largest;
}

BoundedRow l2_normalized(BoundedRow x) {
  const Bounded norm = sqrt_of(dot_of(x, x) + rounded(1e-6, 0));
  for (Bounded& value : x) value = value / norm;
  return x;
}

}  // namespace

RandomLinear::RandomLinear(std::mt19937& random, DType weight_type, Index out_features, Index in_features,
                           bool has_bias)
    : type(weight_type),
      rows(out_features),
      cols(in_features),
      bytes(random_blocks(random, type, rows * cols)),
      bias(random_floats(random, has_bias ? rows : 0)) {}

Linear RandomLinear::upload(Backend& ops) const {
  return {ops.upload_matrix({type, rows, cols, bytes.data()}, type), bias.empty() ? Floats() : ops.upload_vector(bias)};
}

// The weights are widened by decode_row, which tests/oracle holds to the gguf package.
BoundedRow RandomLinear::times_exact(const BoundedRow& x) const {
  std::vector<float> widened(rows * cols);
  cpu::decode_row(type, bytes.data(), rows * cols, widened.data());
  BoundedRow weights = exactly(widened);
  // Codes may be summed apart from their zero point, so the rounding of those sums goes by the range of the weights.
  const double range_error = is_quantized(type) ? 2 * kUlp * largest_magnitude_in(weights) : 0;
  for (Bounded& weight : weights) weight.error = range_error;
  BoundedRow out;
  for (Index row = 0; row < rows; ++row)
    out.push_back(dot_of(std::span(weights).subspan(row * cols, cols), x) + Bounded{bias.empty() ? 0 : bias[row]});
  return out;
}

BoundedRow RandomLinear::times(BoundedRow x) const {
  for (Index first = 0; is_quantized(type) && first < cols; first += cpu::kQuantBlockSize) {
    const std::span block = std::span(x).subspan(first, cpu::kQuantBlockSize);
    const double half_step = largest_magnitude_in(block) / 127 / 2;
    for (Bounded& value : block) value.error += half_step;
  }
  return times_exact(x);
}

MoeProblem::MoeProblem(std::mt19937& random, Shape sizes)
    : shape(sizes),
      x(exact_activations(random, shape.tokens * shape.hidden_size)),
      logits(random_floats(random, shape.tokens * shape.experts)),
      residual(random_floats(random, shape.tokens * shape.hidden_size)),
      scales(random_floats(random, shape.has_extras ? shape.experts : 0)),
      selection_bias(random_floats(random, shape.scoring == RouterScoring::kSigmoidScores ? shape.experts : 0, 0.3F)) {
  std::fill_n(logits.begin(), shape.experts, 3.0F);           // a tie, which the first experts win
  for (float& value : x) value *= shape.has_extras ? 32 : 1;  // enough to reach the clamp
  for (Index expert = 0; expert < shape.experts; ++expert) {
    gates.emplace_back(random, shape.type, shape.intermediate_size, shape.hidden_size, shape.has_extras);
    ups.emplace_back(random, shape.type, shape.intermediate_size, shape.hidden_size, shape.has_extras);
    downs.emplace_back(random, shape.type, shape.hidden_size, shape.intermediate_size, shape.has_extras);
  }
}

std::vector<float> MoeProblem::run(const Target& target) const {
  Backend& ops = target.ops;
  Experts experts = {{},
                     shape.top_k,
                     shape.renormalize,
                     scales.empty() ? Floats() : ops.upload_vector(scales),
                     shape.scoring,
                     selection_bias.empty() ? Floats() : ops.upload_vector(selection_bias)};
  for (Index i = 0; i < shape.experts; ++i)
    experts.all.push_back({gates[i].upload(ops), ups[i].upload(ops), downs[i].upload(ops)});
  ops.prepare(experts);
  const Floats sum = target.upload(residual, shape.hidden_size);
  ops.fused_moe(target.upload(x, shape.hidden_size), target.upload(logits, shape.experts), experts,
                shape.has_extras ? kClampedSwiglu : kSilu, sum);
  return target.download(sum);
}

BoundedRow MoeProblem::expert_output(Index expert, const BoundedRow& input) const {
  const BoundedRow gate = gates[expert].times_exact(input);
  BoundedRow hidden = ups[expert].times_exact(input);
  for (size_t i = 0; i < hidden.size(); ++i) {
    if (shape.has_extras) {
      const Bounded g = clamp_of(gate[i], -INFINITY, 7);
      hidden[i] = g * sigmoid_of(rounded(1.702, 0) * g) * (clamp_of(hidden[i], -7, 7) + Bounded{1});
    } else {
      hidden[i] = gate[i] * sigmoid_of(gate[i]) * hidden[i];
    }
  }
  return downs[expert].times(hidden);
}

// The token's experts, best first, with their weights.
std::vector<std::pair<Index, Bounded>> MoeProblem::route(Index token) const {
  const std::span<const float> own = row_in(logits, token, shape.experts);
  const bool is_sigmoid = shape.scoring == RouterScoring::kSigmoidScores;
  const auto key = [&](Index i) { return is_sigmoid ? sigmoid_of({own[i]}).value + selection_bias[i] : own[i]; };
  std::vector<Index> order(shape.experts);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index i, Index j) { return key(i) > key(j); });
  BoundedRow scores;
  for (const Index i : order)
    scores.push_back(is_sigmoid ? sigmoid_of({own[i]}) : exp_of(Bounded{own[i]} - Bounded{own[order[0]]}));
  Bounded total = sum_of(std::span(scores).first(shape.renormalize ? shape.top_k : shape.experts));
  if (is_sigmoid) total = shape.renormalize ? total + Bounded{1e-6} : Bounded{1};
  std::vector<std::pair<Index, Bounded>> choices;
  choices.reserve(shape.top_k);
  for (Index rank = 0; rank < shape.top_k; ++rank)
    choices.emplace_back(order[rank], scores[rank] / total * Bounded{scales.empty() ? 1 : scales[order[rank]]});
  return choices;
}

BoundedRow MoeProblem::reference() const {
  BoundedRow out = exactly(residual);
  for (Index token = 0; token < shape.tokens; ++token) {
    for (const auto& [expert, weight] : route(token)) {
      Bounded* sum = &out[token * shape.hidden_size];
      for (const Bounded value : expert_output(expert, exactly(row_in(x, token, shape.hidden_size)))) {
        *sum = *sum + weight * value;
        ++sum;
      }
    }
  }
  return out;
}

LoraProblem::LoraProblem(std::mt19937& random, DType type, Index rank, Index rows)
    : tokens(rows),
      x(exact_activations(random, tokens * kInFeatures)),
      residual(random_floats(random, tokens * kOutFeatures)) {
  for (size_t adapter = 0; adapter < kScales.size(); ++adapter) {
    a.emplace_back(random, type, rank, kInFeatures);
    b.emplace_back(random, type, kOutFeatures, rank);
  }
}

std::vector<float> LoraProblem::run(const Target& target) const {
  Backend& ops = target.ops;
  Batch batch = batch_of(std::vector<Token>(tokens));
  for (Batch::Run& sequence : batch.runs) sequence.adapters = adapters_of(sequence.first_row);
  std::vector<LoraWeights> loras;
  loras.reserve(std::size(kScales));
  for (Index i = 0; i < std::ssize(kScales); ++i) loras.push_back({i, a[i].upload(ops), b[i].upload(ops), kScales[i]});
  const Floats input = target.upload(x, kInFeatures);
  const Floats sum = target.upload(residual, kOutFeatures);
  const Floats mask = ops.temporary(tokens, std::ssize(loras));
  ops.step(batch, [&](Index /*rows*/) {
    ops.build_lora_mask(batch, mask);
    for (const LoraWeights& lora : loras) ops.add_lora(input, lora, mask, sum);
  });
  return target.download(sum);
}

// A row without an adapter keeps an error bound of zero.
BoundedRow LoraProblem::reference() const {
  BoundedRow out = exactly(residual);
  for (Index token = 0; token < tokens; ++token) {
    for (size_t adapter = 0; adapter < kScales.size(); ++adapter) {
      if ((adapters_of(token) >> adapter & 1) == 0) continue;
      Bounded* sum = &out[token * kOutFeatures];
      for (const Bounded value : b[adapter].times(a[adapter].times_exact(exactly(row_in(x, token, kInFeatures))))) {
        *sum = *sum + Bounded{kScales[adapter]} * value;
        ++sum;
      }
    }
  }
  return out;
}

RecurrentProblem::RecurrentProblem(std::mt19937& random, Index cols, std::vector<Index> sequence_lengths)
    : input_cols(cols),
      lengths(std::move(sequence_lengths)),
      inputs(random_floats(random, std::reduce(lengths.begin(), lengths.end()) * cols)) {}

std::vector<float> RecurrentProblem::run_in_chunks(const Target& target, Index chunk, Index state_floats,
                                                   Index output_cols, Operation operation) const {
  Backend& ops = target.ops;
  const Index state_cols = kStateOffset + state_floats;
  const Floats states = target.upload(std::vector<float>(2 * lengths.size() * state_cols, NAN), state_cols);
  std::vector<float> results(std::ssize(inputs) / input_cols * output_cols);
  for (Index step = 0; step * chunk < std::ranges::max(lengths); ++step) {
    Batch batch;
    std::vector<Index> rows;
    for (Index i = 0, start = 0; i < std::ssize(lengths); start += lengths[i++]) {
      const Index count = std::min(chunk, lengths[i] - step * chunk);
      if (count <= 0) continue;
      Batch::Run& sequence = add_run(batch, count, step * chunk);
      sequence.state = states.row(2 * i + step % 2);
      sequence.next_state = states.row(2 * i + 1 - step % 2);
      for (Index t = 0; t < count; ++t) rows.push_back(start + step * chunk + t);
    }
    std::vector<float> gathered;
    for (const Index row : rows) std::ranges::copy(row_in(inputs, row, input_cols), back_inserter(gathered));
    const Floats input = target.upload(gathered, input_cols);
    const Floats out = ops.temporary(batch.rows(), output_cols);
    ops.step(batch, [&](Index /*rows*/) { operation(input, batch, out); });
    const std::vector<float> values = target.download(out);
    for (Index i = 0; i < batch.rows(); ++i)
      std::ranges::copy(row_in(values, i, output_cols), &results[rows[i] * output_cols]);
  }
  return results;
}

ShortConvProblem::ShortConvProblem(std::mt19937& random, ShortConvShape sizes, std::vector<Index> sequence_lengths)
    : RecurrentProblem(random, sizes.input_cols(), std::move(sequence_lengths)),
      shape(sizes),
      weights(random_floats(random, shape.kernel_size * shape.channels)) {}

std::vector<float> ShortConvProblem::run(const Target& target, Index chunk) const {
  const ShortConv conv = {shape, target.ops.upload_vector(weights), kStateOffset};
  return run_in_chunks(
      target, chunk, shape.state_floats(), shape.channels,
      [&](Tensor input, const Batch& batch, Tensor out) { target.ops.gated_short_conv(input, conv, batch, out); });
}

BoundedRow ShortConvProblem::reference() const {
  BoundedRow out;
  for (Index row = 0; const Index length : lengths) {
    for (Index position = 0; position < length; ++position, ++row) {
      for (Index channel = 0; channel < shape.channels; ++channel) {
        const auto input = [&](Index back, Index which) {
          return Bounded{inputs[(row - back) * input_cols + which * shape.channels + channel]};
        };
        BoundedRow terms;
        for (Index back = 0; back < shape.kernel_size && back <= position; ++back)
          terms.push_back(input(back, 0) * input(back, 2) *
                          Bounded{weights[(shape.kernel_size - 1 - back) * shape.channels + channel]});
        out.push_back(input(0, 1) * sum_of(terms));
      }
    }
  }
  return out;
}

DeltaRuleProblem::DeltaRuleProblem(std::mt19937& random, DeltaShape sizes, std::vector<Index> sequence_lengths)
    : RecurrentProblem(random, sizes.input_cols(), std::move(sequence_lengths)),
      shape(sizes),
      conv_weights(random_floats(random, shape.conv_kernel_size * shape.channels())),
      decay_rates(random_floats(random, shape.num_value_heads, 0.5F)),
      dt_bias(random_floats(random, shape.num_value_heads)) {
  for (float& rate : decay_rates) rate = -std::abs(rate);
}

std::vector<float> DeltaRuleProblem::run(const Target& target, Index chunk) const {
  Backend& ops = target.ops;
  const DeltaRule net = {shape, ops.upload_vector(conv_weights), ops.upload_vector(decay_rates),
                         ops.upload_vector(dt_bias), kStateOffset};
  return run_in_chunks(
      target, chunk, shape.state_floats(), shape.value_cols(),
      [&](Tensor input, const Batch& batch, Tensor out) { ops.gated_delta_rule(input, net, batch, out); });
}

// The causal depthwise convolution and its SiLU.
BoundedRow DeltaRuleProblem::convolved(Index row, Index position, Index first_channel, Index channels) const {
  BoundedRow out;
  for (Index channel = first_channel; channel < first_channel + channels; ++channel) {
    BoundedRow terms;
    for (Index back = 0; back < shape.conv_kernel_size && back <= position; ++back) {
      terms.push_back(Bounded{inputs[(row - back) * shape.input_cols() + channel]} *
                      Bounded{conv_weights[(shape.conv_kernel_size - 1 - back) * shape.channels() + channel]});
    }
    out.push_back(sum_of(terms) * sigmoid_of(sum_of(terms)));
  }
  return out;
}

// One token of one value head, whose state is `columns`.
void DeltaRuleProblem::add_token(Index row, Index position, Index head, std::span<BoundedRow> columns,
                                 BoundedRow& out) const {
  const Index key_head =
      shape.groups_value_heads ? head * shape.num_key_heads / shape.num_value_heads : head % shape.num_key_heads;
  const Index key_at = key_head * shape.key_head_dim;
  const BoundedRow query = l2_normalized(convolved(row, position, key_at, shape.key_head_dim));
  const BoundedRow key = l2_normalized(convolved(row, position, shape.key_cols() + key_at, shape.key_head_dim));
  const BoundedRow value =
      convolved(row, position, 2 * shape.key_cols() + head * shape.value_head_dim, shape.value_head_dim);
  const float* gates = &inputs[row * shape.input_cols() + shape.channels() + head];
  const Bounded beta = sigmoid_of({gates[0]});
  const Bounded dt = softplus_of(Bounded{gates[shape.num_value_heads]} + Bounded{dt_bias[head]});
  const Bounded decay = exp_of(Bounded{decay_rates[head]} * dt);
  for (Index col = 0; BoundedRow & column : columns) {
    for (Bounded& cell : column) cell = cell * decay;
    const Bounded delta = (value[col++] - dot_of(key, column)) * beta;
    for (Index i = 0; i < shape.key_head_dim; ++i) column[i] = column[i] + key[i] * delta;
    out.push_back(dot_of(query, column) / sqrt_of({static_cast<double>(shape.key_head_dim)}));
  }
}

BoundedRow DeltaRuleProblem::reference() const {
  BoundedRow out;
  for (Index row = 0; const Index length : lengths) {
    std::vector<BoundedRow> state(shape.value_cols(), BoundedRow(shape.key_head_dim));
    for (Index position = 0; position < length; ++position, ++row) {
      for (Index head = 0; head < shape.num_value_heads; ++head)
        add_token(row, position, head, std::span(state).subspan(head * shape.value_head_dim, shape.value_head_dim),
                  out);
    }
  }
  return out;
}

}  // namespace tarn::test
