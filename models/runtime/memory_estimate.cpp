#include "models/runtime/memory_estimate.h"

#include <algorithm>

#include "ops/cpu/attention.h"
#include "ops/cpu/linear.h"
#include "ops/cuda/scratch.h"

namespace tarn {
namespace {

constexpr Index kFloat = sizeof(float);

// An absurd request gets an absurd answer, not an overflow.
Index capped_product(Index a, Index b) { return b > 0 && a > kMaxBytes / b ? kMaxBytes : a * b; }

// Follows the temporaries of Decoder::forward and Engine::report. Each stage is the most that it holds at once.
class Scratch {
 public:
  Scratch(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine, bool quantizes)
      : c_(checkpoint.config),
        model_(model),
        engine_(engine),
        quantizes_(quantizes),
        rows_(std::min(engine.longest_step(), Index{1} << 24)),
        adapters_(std::ssize(checkpoint.adapters)) {
    for (const auto& [name, change] : checkpoint.loras) rank_ = std::max(rank_, change.down.rows);
  }

  Index bytes(bool scoring) const {
    const Index outputs =
        scoring ? rows_ : std::min(rows_, std::max(engine_.max_num_seqs, engine_.drafts ? kMaxSpeculativeRows : 0));
    const Index mixed = c_.max_attn_output_width();
    const Index rotations = c_.head_dim + (c_.local_rope ? engine_.kv_layout(c_).sliding_head_dim : 0);
    const Index layer_inputs = c_.num_layers() * c_.per_layer_input_size;
    const Index embedding =
        floats(rows_, layer_inputs) + floats(model_.threads, c_.per_layer_input_size) + product(rows_, c_.hidden_size);
    const Index adapter = rank_ == 0 ? 0 : floats(rows_, rank_) + product(rows_, rank_);
    const Index pass = c_.hidden_size + 2 * mixed + rotations + layer_inputs + adapters_;
    const Index gathered = c_.hidden_size + mixed + c_.per_layer_input_size + adapters_;
    const Index narrowed = c_.num_kv_shared_layers() > 0 && !scoring ? pass + gathered : 0;
    return floats(rows_, pass) + floats(outputs, gathered + narrowed) +
           std::max({embedding + adapter, mixer() + adapter, attention(), feed_forward() + adapter,
                     logits(outputs, scoring)});
  }

 private:
  static Index floats(Index count, Index cols) { return capped_product(count * kFloat, cols); }

  Index product(Index count, Index cols) const {
    return model_.gpu ? cuda::matmul_scratch_bytes(count, quantizes_ ? cols : 0)
                      : cpu::matmul_scratch_bytes(count, quantizes_ ? cols : 0, model_.threads);
  }

  // Before attention, and after it.
  Index mixer() const {
    const Index mixed = c_.max_attn_output_width();
    Index cols = 0;
    for (const LayerConfig& layer : c_.layers) {
      const AttentionConfig* a = layer.attention();
      cols = a == nullptr ? std::max({cols, 2 * mixed, 2 * layer.delta_net()->input_cols()})
                          : std::max({cols, a->gated ? 2 * mixed : 0, a->q_width() + 2 * a->kv_width()});
    }
    return floats(rows_, c_.hidden_size + cols) + product(rows_, std::max(c_.hidden_size, mixed));
  }

  Index attention() const {
    const auto of = [&](const LayerLayout& kv) {
      return model_.gpu ? cuda::attention_scratch_bytes(kv, c_.num_heads, rows_)
                        : cpu::attention_scratch_bytes(kv, c_.num_heads, rows_, engine_.context, model_.threads);
    };
    const KvLayout layout = engine_.kv_layout(c_);
    return std::max(of(layout.full_attention()), of(layout.sliding()));
  }

  Index feed_forward() const {
    const Index widest = std::max(c_.intermediate_size, c_.per_layer_input_size);
    const Index branch = c_.layers.front().post_norms ? floats(rows_ + model_.threads, c_.hidden_size) : 0;
    const Index dense = floats(rows_, c_.hidden_size + widest * (rank_ > 0 ? 2 : 1)) +
                        product(rows_, std::max(c_.hidden_size, widest)) + branch;
    const MoeConfig* moe = c_.first_moe();
    if (moe == nullptr) return dense;
    const Index choices = rows_ * moe->num_experts_per_token;  // each is as large as four floats
    const Index routed = floats(rows_, c_.hidden_size + moe->num_experts + 1) +
                         floats(choices, c_.hidden_size + moe->intermediate_size + 4) +
                         product(choices, std::max(c_.hidden_size, moe->intermediate_size)) +
                         product(rows_, c_.hidden_size);
    const Index sums = moe->kind == MoeKind::kParallel ? floats(4 * rows_ + model_.threads, c_.hidden_size) : 0;
    return std::max(dense + floats(rows_, 1), routed) + sums;
  }

  Index logits(Index outputs, bool scoring) const {
    const Index count = std::min(outputs, kLogitRows);
    const Index sampling = scoring || model_.gpu ? 0 : floats(3, c_.vocab_size);
    return floats(count, c_.hidden_size + c_.vocab_size) + std::max(product(count, c_.hidden_size), sampling);
  }

  const ModelConfig& c_;
  const RunnerOptions& model_;
  EngineOptions engine_;
  bool quantizes_;
  Index rows_;
  Index adapters_;
  Index rank_ = 0;  // the highest
};

// Those that no file holds.
Index derived_bytes(const ModelConfig& c, bool is_on_gpu) {
  Index floats = 0;
  for (const LayerConfig& layer : c.layers) {
    const AttentionConfig* a = layer.attention();
    if (layer.writes_kv()) floats += 3 * a->kv_width() + (a->v_norm ? a->head_dim : 0);  // a key transform, and a norm
  }
  const Index experts = c.first_moe() != nullptr ? c.first_moe()->num_experts : 0;
  return floats * kFloat + (is_on_gpu ? 6 * c.num_layers() * experts * Index{sizeof(void*)} : 0);
}

}  // namespace

MemoryEstimate estimate_memory(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine,
                               bool scoring) {
  MemoryEstimate forecast;
  bool quantizes = false;
  const auto left_in_file = matrices_left_in_file(checkpoint, model.weights);
  const auto packed_bytes = [&](std::string_view name, DType type, const StoredTensor& tensor) {
    const Index parts = is_parted(checkpoint.config, name) ? 2 : 1;
    return parts * cpu::packed_bytes(type, tensor.rows / parts, tensor.cols);
  };
  Index repacking = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const DType type = loaded_type(checkpoint, name, model.weights.preset);
    quantizes = quantizes || is_quantized(type);
    if (!model.gpu && checkpoint.is_only_looked_up(name)) continue;
    if (left_in_file.contains(name)) {
      repacking = std::max(repacking, model.threads * cpu::kStripRows * tensor.row_bytes());
      continue;
    }
    const bool is_widened = tensor.cols == 1 || name.ends_with(kConv1d);
    forecast.weights += is_widened ? tensor.rows * tensor.cols * kFloat : packed_bytes(name, type, tensor);
  }
  for (const auto& [name, change] : checkpoint.loras) {
    const Index parts = is_parted(checkpoint.config, name) ? 2 : 1;
    forecast.weights +=
        parts * packed_bytes("", change.down.type, change.down) + packed_bytes(name, change.up.type, change.up);
    quantizes = quantizes || is_quantized(change.down.type) || is_quantized(change.up.type);
  }
  const ModelConfig& c = checkpoint.config;
  forecast.weights += derived_bytes(c, model.gpu.has_value());
  forecast.kv = cache_bytes(c, engine);
  forecast.scratch = Scratch(checkpoint, model, engine, quantizes).bytes(scoring) + repacking;
  if (const Index bytes = graph_scratch_bytes(checkpoint, model); bytes > 0)
    forecast.graphs = bytes + cuda::kGraphInputBytes;
  return forecast;
}

Index cache_bytes(const ModelConfig& config, const EngineOptions& engine) {
  const KvLayout layout = engine.kv_layout(config);
  return capped_product(engine.max_blocks(), layout.block_bytes()) +
         capped_product(engine.max_sliding_parts(layout), layout.sliding_bytes()) +
         capped_product(engine.max_states(layout), layout.state_bytes);
}

Index graph_scratch_bytes(const Checkpoint& checkpoint, const RunnerOptions& model) {
  if (!model.gpu || model.gpu->mode == cuda::GraphMode::kOff) return 0;
  constexpr Index kRounding = 4096;  // of a dozen blocks
  const Index rows = model.gpu->buckets.back();
  return Scratch(checkpoint, model, {.context = rows, .max_num_batched_tokens = rows}, true).bytes(true) + kRounding;
}

}  // namespace tarn
