#include "ops/cuda/cuda_backend.h"

#include <array>
#include <numeric>

#include "ops/cpu/packing.h"
#include "ops/cuda/self_test.h"
#include "ops/cuda/stepper.h"

namespace tarn::cuda {
namespace {

Panels panels_of(const Matrix& matrix) {
  return {matrix.type, matrix.packed.data(), static_cast<int>(matrix.rows), static_cast<int>(matrix.cols)};
}

NormWeights weights_of(const Norm& norm) { return {norm.weight.data(), norm.epsilon}; }

KeyTransformView view_of(const KeyTransform& transform, const LayerLayout& kv) {
  if (!transform.applies_to(kv)) return {};
  return {transform.shift.data(), transform.key_factors.data(), transform.query_factors.data()};
}

KvCacheView view_of(const LayerLayout& kv) {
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
    const Index whole_groups = std::lcm(cpu::kStripRows, std::max<Index>(stored.interleaved_rows, 1));
    const Index rows_at_once = round_up(ceil_div(4 * kMiB, row_bytes), whole_groups);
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

  // A table of device addresses: all gate projections, then all up, then all down. Each has its weights and then its
  // bias.
  void prepare(Experts& experts) override {
    std::vector<const void*> addresses;
    for (const auto layer : {&Expert::gate, &Expert::up, &Expert::down}) {
      for (const Expert& expert : experts.all)
        addresses.insert(addresses.end(), {(expert.*layer).weights.packed.data(), (expert.*layer).bias.data()});
    }
    experts.address_table = {memory_.weights(), 3, 2 * std::ssize(experts.all)};
    gpu_.write(std::as_bytes(std::span(addresses)), experts.address_table.data());
  }

  std::span<const float> read_back(Tensor x) override {
    if (read_buffer_.size() < x.rows * x.cols) read_buffer_ = Floats(gpu_.pinned(), x.rows, x.cols);
    const std::span<float> values = read_buffer_.span().first(x.rows * x.cols);
    gpu_.read(x.data, std::as_writable_bytes(values));
    return values;
  }

  Floats temporary(Index rows, Index cols) override { return output_of("temporary", rows, cols); }

  Floats zeros(Index rows, Index cols) override {
    Floats out = temporary(rows, cols);
    launch(stepper_.queue(), ElementwiseJob{ElementwiseJob::Kind::kClear, out});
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
    launch(stepper_.queue(),
           ElementwiseJob{.kind = ElementwiseJob::Kind::kGate, .x = x, .gates = gates, .activation = activation});
  }

  void scale(float factor, Tensor x) override {
    launch(stepper_.queue(), ElementwiseJob{ElementwiseJob::Kind::kScale, x, factor});
  }

  void soft_cap(float cap, Tensor x) override {
    launch(stepper_.queue(), ElementwiseJob{ElementwiseJob::Kind::kSoftCap, x, cap});
  }

  Floats linear(Tensor x, std::initializer_list<const Linear*> layers) override {
    Index cols = 0;
    for (const Linear* layer : layers) cols += layer->weights.rows;
    Floats out = output_of("linear", x.rows, cols);
    const QuantizedBlocks x_blocks = quantize_for(layers, x);
    for (float* first = out.data(); const Linear* layer : layers) {
      if (layer->weights.empty()) continue;
      matmul(*layer, x, x_blocks, Epilogue::kStore, {first, x.rows, layer->weights.rows, cols});
      first += layer->weights.rows;
    }
    return out;
  }

  void add_linear(Tensor x, const Linear& layer, Tensor sum) override { add_linear_to_rows(x, layer, {}, sum); }

  Floats fused_gate_up(Tensor x, const Linear& gate, const Linear& up, Activation activation) override {
    Floats out = output_of("gated", x.rows, gate.weights.rows);
    const QuantizedBlocks x_blocks = quantize_for({&gate, &up}, x);
    matmul(gate, x, x_blocks, Epilogue::kStore, out);
    matmul(up, x, x_blocks, Epilogue::kGate, out, activation);
    return out;
  }

  // A GEMV for each token and expert, not a grouped GEMM. That suits decoding and makes prefill slow.
  void fused_moe(Tensor x, Tensor logits, const Experts& experts, Activation activation, Tensor sum) override {
    const Expert& any = experts.all.front();
    const auto top_k = static_cast<int>(experts.top_k);
    const Floats hidden = output_of("experts", x.rows * top_k, any.gate.weights.rows);
    const Floats outputs(stepper_.temporaries(), hidden.rows(), x.cols);
    const Buffer<ExpertChoice> choices(stepper_.temporaries(), x.rows, top_k);
    const auto routing = [&](Index kind) {
      return ExpertRouting{choices.data(), experts.address_table.row(kind), kind < 2 ? top_k : 1};
    };
    launch(stepper_.queue(), TopKRoutingJob{logits, top_k, experts.renormalize, experts.scales.data(), choices.data(),
                                            experts.scoring, experts.selection_bias.data()});
    const QuantizedBlocks x_blocks = quantize_for({&any.gate, &any.up}, x);
    matmul(any.gate, x, x_blocks, Epilogue::kStore, hidden, activation, routing(0));
    matmul(any.up, x, x_blocks, Epilogue::kGate, hidden, activation, routing(1));
    matmul(any.down, hidden, quantize_for({&any.down}, hidden), Epilogue::kStore, outputs, activation, routing(2));
    launch(stepper_.queue(), MoeSumJob{outputs, choices.data(), top_k, sum});
  }

  void build_lora_mask(const Batch& /*batch*/, Tensor lora_mask) override {
    launch(stepper_.queue(),
           ElementwiseJob{.kind = ElementwiseJob::Kind::kLoraMask, .x = lora_mask, .rows = stepper_.rows()});
  }

  // It runs even if no row uses the adapter, since a CUDA graph must suit any batch.
  void add_lora(Tensor x, const LoraWeights& lora, Tensor lora_mask, Tensor sum) override {
    const Floats low_rank = linear(x, {&lora.a});
    scale(lora.scale, low_rank);
    add_linear_to_rows(low_rank, lora.b, lora_mask.col_range(lora.adapter, 1), sum);
  }

  void rope_table(const Batch& /*batch*/, const Rope& rope, Tensor out) override {
    RopeTableJob job = {stepper_.rows(), out, static_cast<float>(rope.attention_factor), {}};
    std::ranges::copy(rope.frequencies, job.frequencies);
    launch(stepper_.queue(), job);
  }

  void rope_and_cache_kv(Tensor qkv, const HeadTransform& transform, const Batch& batch, Index layer,
                         Tensor queries) override {
    const LayerLayout kv = batch.kv.of(layer);
    launch(stepper_.queue(),
           RopeAndCacheJob{qkv, weights_of(transform.query_norm), weights_of(transform.key_norm),
                           weights_of(transform.value_norm), transform.cos_sin, view_of(transform.key_transform, kv),
                           stepper_.rows(), view_of(kv), static_cast<int>(queries.cols / kv.head_dim), queries});
  }

  void scale_queries(const Batch& /*batch*/, QueryScaling scale, Tensor queries) override {
    launch(stepper_.queue(), ScaleQueriesJob{stepper_.rows(), scale, queries});
  }

  void attention(Tensor queries, const Floats& sinks, const Batch& batch, Index layer, Tensor out) override {
    const KvCacheView cache = view_of(batch.kv.of(layer));
    const int heads = static_cast<int>(queries.cols / cache.head_dim);
    const int splits = queries.rows > kMaxSplitRows ? 1 : splits_of(batch);
    memory_.set_operation("attention");
    const Buffer<OnlineSoftmax> partials(stepper_.temporaries(), splits == 1 ? 0 : queries.rows * heads * splits,
                                         cache.quads);
    launch(stepper_.queue(),
           AttentionJob{queries, sinks.data(), stepper_.rows(), cache, heads, splits, partials.data(), out});
  }

  void gated_delta_rule(Tensor inputs, const DeltaRule& net, const Batch& /*batch*/, Tensor out) override {
    const Floats prepared = output_of("delta_net", inputs.rows, inputs.cols);
    launch(stepper_.queue(), DeltaRuleJob{inputs, net.shape, net.conv_weights.data(), net.decay_rates.data(),
                                          net.dt_bias.data(), net.state_offset, stepper_.rows(), prepared, out});
  }

  void gated_short_conv(Tensor inputs, const ShortConv& conv, const Batch& /*batch*/, Tensor out) override {
    launch(stepper_.queue(),
           ShortConvJob{inputs, conv.shape, conv.weights.data(), conv.state_offset, stepper_.rows(), out});
  }

  void step(const Batch& batch, FunctionRef<void(Index rows)> work) override { stepper_.step(batch, work); }
  void graph_segment(Index key, FunctionRef<void()> work) override { stepper_.graph_segment(key, work); }
  std::optional<GraphCounts> graph_counts() const override { return stepper_.counts(); }

 private:
  using QuantizedBlocks = Buffer<QuantizedBlock>;

  // The operation's scratch, which it takes next, is traced under the same name.
  Floats output_of(std::string_view operation, Index rows, Index cols) {
    memory_.set_operation(operation);
    return {stepper_.temporaries(), rows, cols};
  }

  QuantizedBlocks quantize_for(std::initializer_list<const Linear*> layers, Tensor x) {
    if (!any_is_quantized(layers)) return {};
    QuantizedBlocks x_blocks(stepper_.temporaries(), x.rows, x.cols / QuantizedBlock::kValues);
    launch(stepper_.queue(), QuantizeJob{x, x_blocks.data()});
    return x_blocks;
  }

  void matmul(const Linear& layer, Tensor x, const QuantizedBlocks& x_blocks, Epilogue epilogue, Tensor out,
              Activation activation = kSilu, ExpertRouting routing = {}, Tensor row_mask = {}) const {
    launch(stepper_.queue(), MatmulJob{panels_of(layer.weights), layer.bias.data(), x, x_blocks.data(), epilogue, out,
                                       activation, routing, row_mask});
  }

  void add_linear_to_rows(Tensor x, const Linear& layer, Tensor row_mask, Tensor sum) {
    memory_.set_operation("add_linear");
    matmul(layer, x, quantize_for({&layer}, x), Epilogue::kAdd, sum, kSilu, {}, row_mask);
  }

  int splits_of(const Batch& batch) const {
    if (stepper_.must_suit_any_length()) return kSplits;
    return static_cast<int>(std::min<Index>(std::ranges::max(batch.positions) / kBlockTokens + 1, kSplits));
  }

  Gpu& gpu_;
  cpu::Context packer_;
  Memory& memory_;
  Stepper stepper_;
  Floats read_buffer_;
};

class CudaBackendFactory final : public BackendFactory {
 public:
  CudaBackendFactory(const cpu::Kernels& kernels, int threads, GraphOptions graphs)
      : kernels_(kernels), threads_(threads), graphs_(std::move(graphs)) {}

  std::string_view name() const override { return "cuda"; }

  std::unique_ptr<Backend> make_backend(Memory& memory, GraphCapacity capacity) const override {
    GraphOptions graphs = graphs_;
    std::erase_if(graphs.buckets, [&](Index rows) { return rows > capacity.rows; });
    if (graphs.buckets.empty()) graphs.mode = GraphMode::kOff;
    const cpu::Context packer = {kernels_, threads_, memory.on_host(Pool::kTemporaries)};
    return std::make_unique<CudaBackend>(packer, graphs, capacity.scratch_bytes + kPaddingBytes, memory);
  }

  void check_kernels(const KernelUse& use, const std::shared_ptr<Device>& device) const override {
    self_test(CudaBackendFactory(kernels_, 1, {}), device, use);
  }

  const cpu::Kernels& host_kernels() const override { return kernels_; }
  bool uses_host_memory() const override { return false; }
  bool can_map_weights() const override { return false; }
  Index matrix_bytes(DType type, Index rows, Index cols) const override { return cpu::packed_bytes(type, rows, cols); }

  // The addresses of three matrices and their biases.
  Index expert_index_bytes(const Experts& experts) const override {
    return 6 * std::ssize(experts.all) * Index{sizeof(void*)};
  }

  Index matmul_scratch_bytes(Index rows, std::span<const Linear* const> layers) const override {
    if (!any_is_quantized(layers)) return 0;
    return rows * (layers.front()->weights.cols / QuantizedBlock::kValues) * Index{sizeof(QuantizedBlock)};
  }

  Index moe_scratch_bytes(Index rows, const Experts& experts) const override {
    const Expert& any = experts.all.front();
    const Index choices = rows * experts.top_k;
    return choices *
               (Index{sizeof(ExpertChoice)} + (any.gate.weights.rows + any.gate.weights.cols) * Index{sizeof(float)}) +
           matmul_scratch_bytes(rows, std::array{&any.gate, &any.up}) +
           matmul_scratch_bytes(choices, std::array{&any.down});
  }

  Index attention_scratch_bytes(Index rows, const LayerLayout& kv, Index num_heads, Index /*context*/) const override {
    return std::min(rows, kMaxSplitRows) * num_heads * kSplits * (kv.padded_head_dim() / 4) *
           Index{sizeof(OnlineSoftmax)};
  }

  Index step_input_bytes(Index rows, Index block_table_entries) const override {
    return rows * Index{sizeof(Row)} + block_table_entries * Index{sizeof(std::byte*)};
  }

  Index graph_rows(Index max_step_rows) const override {
    if (graphs_.mode == GraphMode::kOff) return 0;
    const auto bucket = std::ranges::lower_bound(graphs_.buckets, max_step_rows);
    return bucket == graphs_.buckets.end() ? graphs_.buckets.back() : *bucket;
  }

  Index graph_bytes(GraphCapacity capacity) const override {
    return capacity.rows == 0 ? 0 : kGraphInputBytes + capacity.scratch_bytes + kPaddingBytes;
  }

 private:
  // An operation's scratch is counted as one block, but may be several, which the graphs' arena aligns one by one.
  static constexpr Index kPaddingBytes = 4096;

  const cpu::Kernels& kernels_;
  int threads_;
  GraphOptions graphs_;
};

}  // namespace

std::shared_ptr<const BackendFactory> make_backend_factory(const cpu::Kernels& kernels, int threads,
                                                           const GraphOptions& graphs) {
  return std::make_shared<CudaBackendFactory>(kernels, threads, graphs);
}

}  // namespace tarn::cuda
