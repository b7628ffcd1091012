#include "ops/cuda/cuda_backend.h"

#include <numeric>

#include "ops/cpu/packing.h"
#include "ops/cuda/stepper.h"

namespace tarn::cuda {
namespace {

Panels panels_of(const Matrix& matrix) {
  return {matrix.type, matrix.packed.data(), static_cast<int>(matrix.rows), static_cast<int>(matrix.cols)};
}

NormWeights weights_of(const Norm& norm) { return {norm.weight.data(), norm.epsilon}; }

Mixing mixing_of(const KeyTransform& transform, const LayerLayout& kv) {
  if (!transform.applies_to(kv)) return {};
  return {transform.shift.data(), transform.key_factors.data(), transform.query_factors.data()};
}

CacheView view_of(const LayerLayout& kv) {
  return {kv.key_type,
          kv.value_type,
          static_cast<int>(kv.num_kv_heads),
          static_cast<int>(kv.head_dim),
          static_cast<int>(kv.padded_head_dim() / 4),
          kv.at,
          kv.key_bytes(),
          kv.head_bytes(),
          kv.is_sliding,
          static_cast<int>(kv.window)};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const cpu::Context& packer, const GraphOptions& graphs, Index graph_bytes, Memory& memory)
      : gpu_(dynamic_cast<Gpu&>(memory.device())),
        packer_(packer),
        memory_(memory),
        stepper_(gpu_, graphs, graph_bytes, memory) {}

  Matrix upload_matrix(const StoredTensor& stored, DType type) override {
    const Index row_bytes = bytes_of(type, stored.cols);
    Buffer<std::byte> packed(memory_.weights(), round_up(stored.rows, cpu::kStripRows), row_bytes);
    const Index whole_runs = std::lcm(cpu::kStripRows, std::max<Index>(stored.interleaved_rows, 1));
    const Index rows_at_once = round_up(ceil_div(4 * kMiB, row_bytes), whole_runs);
    for (Index first = 0; first < stored.rows; first += rows_at_once) {
      const StoredTensor part = stored.row_range(first, std::min(rows_at_once, stored.rows - first));
      const Buffer<std::byte> panels(packer_.memory, round_up(part.rows, cpu::kStripRows), row_bytes);
      cpu::pack_matrix(packer_, part, type, panels.data());
      gpu_.write(panels.span(), packed.row(first));
    }
    return {type, stored.rows, stored.cols, std::move(packed)};
  }

  Matrix upload_table(const StoredTensor& stored) override { return upload_matrix(stored, stored.type); }

  Floats upload_vector(std::span<const float> values) override {
    Floats vector(memory_.weights(), 1, std::ssize(values));
    gpu_.write(std::as_bytes(values), vector.data());
    return vector;
  }

  // The addresses of all gates, then of all ups, then of all downs: each one's weights, and its bias.
  void prepare(Experts& experts) override {
    std::vector<const void*> addresses;
    for (const auto layer : {&Expert::gate, &Expert::up, &Expert::down}) {
      for (const Expert& expert : experts.each)
        addresses.insert(addresses.end(), {(expert.*layer).weights.packed.data(), (expert.*layer).bias.data()});
    }
    experts.index = {memory_.weights(), 3, 2 * std::ssize(experts.each)};
    gpu_.write(std::as_bytes(std::span(addresses)), experts.index.data());
  }

  std::span<const float> read_back(Tensor x) override {
    if (read_.size() < x.rows * x.cols) read_ = Floats(gpu_.pinned(), x.rows, x.cols);
    const std::span<float> values = read_.span().first(x.rows * x.cols);
    gpu_.read(x.data, std::as_writable_bytes(values));
    return values;
  }

  Floats temporary(Index rows, Index cols) override { return output_of("temporary", rows, cols); }

  Floats zeros(Index rows, Index cols) override {
    Floats out = temporary(rows, cols);
    launch(stepper_.queue(), MapJob{MapJob::Kind::kClear, out});
    return out;
  }

  Floats gather_outputs(Tensor x, const Batch& batch) override {
    Floats out = output_of("gather", stepper_.padded_outputs(batch), x.cols);
    launch(stepper_.queue(), GatherJob{x, stepper_.rows(), out});
    return out;
  }

  void embed(const Matrix& table, float scale, const Batch& /*batch*/, Tensor out) override {
    launch(stepper_.queue(), EmbedJob{panels_of(table), scale, stepper_.rows(), out});
  }

  Floats rms_norm(Tensor x, const Norm& norm) override {
    Floats out = output_of("rms_norm", x.rows, x.cols);
    launch(stepper_.queue(), NormJob{x, weights_of(norm), out, false});
    return out;
  }

  void add_rms_norm(Tensor x, const Norm& norm, Tensor sum) override {
    launch(stepper_.queue(), NormJob{x, weights_of(norm), sum, true});
  }

  void act_and_mul(Tensor gates, Activation activation, Tensor x) override {
    launch(stepper_.queue(), MapJob{.kind = MapJob::Kind::kGate, .x = x, .gates = gates, .activation = activation});
  }

  void scale(float factor, Tensor x) override { launch(stepper_.queue(), MapJob{MapJob::Kind::kScale, x, factor}); }
  void soft_cap(float cap, Tensor x) override { launch(stepper_.queue(), MapJob{MapJob::Kind::kSoftCap, x, cap}); }

  Floats linear(Tensor x, std::initializer_list<const Linear*> layers) override {
    Index cols = 0;
    for (const Linear* layer : layers) cols += layer->weights.rows;
    Floats out = output_of("linear", x.rows, cols);
    const Spans spans = quantize_for(layers, x);
    for (float* first = out.data(); const Linear* layer : layers) {
      if (layer->weights.empty()) continue;
      multiply(*layer, x, spans, Ending::kStore, {first, x.rows, layer->weights.rows, cols});
      first += layer->weights.rows;
    }
    return out;
  }

  void add_linear(Tensor x, const Linear& layer, Tensor sum) override { add_linear_to_rows(x, layer, {}, sum); }

  Floats fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation activation) override {
    Floats out = output_of("gated", x.rows, gate.weights.rows);
    const Spans spans = quantize_for({&gate, &up}, x);
    multiply(gate, x, spans, Ending::kStore, out);
    multiply(up, x, spans, Ending::kGate, out, activation);
    return out;
  }

  // Each token reads its experts' weights itself, which suits decoding and makes a prefill slow.
  void fused_moe(Tensor x, Tensor logits, const Experts& experts, Activation activation, Tensor sum) override {
    const Expert& any = experts.each.front();
    const auto used = static_cast<int>(experts.used);
    const Floats hidden = output_of("experts", x.rows * used, any.gate.weights.rows);
    const Floats outputs(stepper_.temporaries(), hidden.rows(), x.cols);
    const Buffer<Choice> choices(stepper_.temporaries(), x.rows, used);
    const auto routes = [&](Index kind) {
      return Routes{choices.data(), experts.index.row(kind), kind < 2 ? used : 1};
    };
    launch(stepper_.queue(), RouteJob{logits, used, experts.normalizes, experts.scales.data(), choices.data()});
    const Spans spans = quantize_for({&any.gate, &any.up}, x);
    multiply(any.gate, x, spans, Ending::kStore, hidden, activation, routes(0));
    multiply(any.up, x, spans, Ending::kGate, hidden, activation, routes(1));
    multiply(any.down, hidden, quantize_for({&any.down}, hidden), Ending::kStore, outputs, activation, routes(2));
    launch(stepper_.queue(), BlendJob{outputs, choices.data(), used, sum});
  }

  void build_lora_mask(const Batch& /*batch*/, Tensor lora_mask) override {
    launch(stepper_.queue(), MapJob{.kind = MapJob::Kind::kMarkAdapters, .x = lora_mask, .rows = stepper_.rows()});
  }

  // It runs even if no row uses the adapter, since a CUDA graph must suit any batch.
  void add_lora(Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum) override {
    const Floats low_rank = linear(x, {&lora.down});
    scale(lora.scale, low_rank);
    add_linear_to_rows(low_rank, lora.up, lora_mask.col_range(lora.adapter, 1), sum);
  }

  void rotation(const Batch& /*batch*/, const Rope& rotation, Tensor out) override {
    RotationJob job = {stepper_.rows(), out, static_cast<float>(rotation.magnitude), {}};
    std::ranges::copy(rotation.frequencies, job.frequencies);
    launch(stepper_.queue(), job);
  }

  void rope_and_cache_kv(Tensor qkv, const HeadTransform& transform, const Batch& batch, Index layer,
                         Tensor queries) override {
    const LayerLayout kv = batch.kv.of(layer);
    launch(stepper_.queue(),
           StoreJob{qkv, weights_of(transform.query_norm), weights_of(transform.key_norm),
                    weights_of(transform.value_norm), transform.rotation, mixing_of(transform.key_transform, kv),
                    stepper_.rows(), view_of(kv), static_cast<int>(queries.cols / kv.head_dim), queries});
  }

  void attention(Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out) override {
    const CacheView cache = view_of(batch.kv.of(layer));
    const int heads = static_cast<int>(queries.cols / cache.head_dim);
    const int shares = queries.rows > kMaxSharingRows ? 1 : shares_of(batch);
    memory_.set_operation("attention");
    const Buffer<Softmax> partials(stepper_.temporaries(), shares == 1 ? 0 : queries.rows * heads * shares,
                                   cache.quads);
    launch(stepper_.queue(),
           AttentionJob{queries, sinks.data(), stepper_.rows(), cache, heads, shares, partials.data(), out});
  }

  void gated_delta_rule(Tensor inputs, const DeltaRule& net, const Batch& /*batch*/, Tensor out) override {
    const Floats ready = output_of("delta_net", inputs.rows, inputs.cols);
    launch(stepper_.queue(), DeltaJob{inputs, net.shape, net.tap_weights.data(), net.decay_rates.data(),
                                      net.step_biases.data(), net.state_at, stepper_.rows(), ready, out});
  }

  void step(const Batch& batch, FunctionRef<void(Index rows)> work) override { stepper_.step(batch, work); }
  void graph_segment(Index key, FunctionRef<void()> work) override { stepper_.graph_segment(key, work); }
  std::optional<GraphCounts> graph_counts() const override { return stepper_.counts(); }

 private:
  using Spans = Buffer<ActivationSpan>;

  // The operation's scratch, which it takes next, is traced under the same name.
  Floats output_of(std::string_view operation, Index rows, Index cols) {
    memory_.set_operation(operation);
    return {stepper_.temporaries(), rows, cols};
  }

  Spans quantize_for(std::initializer_list<const Linear*> layers, Tensor x) {
    if (std::ranges::none_of(layers, [](const Linear* layer) { return is_quantized(layer->weights.type); })) return {};
    Spans spans(stepper_.temporaries(), x.rows, x.cols / ActivationSpan::kValues);
    launch(stepper_.queue(), QuantizeJob{x, spans.data()});
    return spans;
  }

  void multiply(const Linear& layer, Tensor x, const Spans& spans, Ending ending, Tensor out,
                Activation activation = kSilu, Routes routes = {}, Tensor row_mask = {}) const {
    launch(stepper_.queue(), ProductJob{panels_of(layer.weights), layer.bias.data(), x, spans.data(), ending, out,
                                        activation, routes, row_mask});
  }

  void add_linear_to_rows(Tensor x, const Linear& layer, Tensor row_mask, Tensor sum) {
    memory_.set_operation("add_linear");
    multiply(layer, x, quantize_for({&layer}, x), Ending::kAdd, sum, kSilu, {}, row_mask);
  }

  int shares_of(const Batch& batch) const {
    if (stepper_.must_suit_any_length()) return kShares;
    return static_cast<int>(std::min<Index>(std::ranges::max(batch.positions) / kBlockTokens + 1, kShares));
  }

  Gpu& gpu_;
  cpu::Context packer_;
  Memory& memory_;
  Stepper stepper_;
  Floats read_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const cpu::Context& packer, const GraphOptions& graphs, Index graph_bytes,
                                      Memory& memory) {
  return std::make_unique<CudaBackend>(packer, graphs, graph_bytes, memory);
}

}  // namespace tarn::cuda
