#include "models/layers/weights.h"

#include "models/checkpoint/rearranged.h"
#include "models/layers/description.h"
#include "models/layers/key_transform.h"
#include "ops/quant/panel.h"

namespace tarn {
namespace {

StoredTensor rows_of(const StoredTensor& whole, InterleavedHalf half) {
  if (half.block_rows == 0) return whole;
  return picked_rows(whole, whole.rows / 2,
                     [half](Index row) { return row + (row / half.block_rows + half.which) * half.block_rows; });
}

class Loader final : public TensorSource {
 public:
  Loader(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend)
      : checkpoint_(checkpoint),
        preset_(options.preset),
        is_dry_run_(options.is_dry_run),
        left_in_file_(matrices_left_in_file(checkpoint, options)),
        backend_(backend) {}

  Matrix matrix(const std::string& name, Index /*rows*/, Index /*cols*/, InterleavedHalf half) override {
    if (left_in_file_.contains(name)) return backend_.upload_table(stored(name));
    return backend_.upload_matrix(rows_of(stored(name), half), loaded_type(checkpoint_, name, preset_));
  }
  Matrix table(std::string_view name, Index /*rows*/, Index /*cols*/) override {
    return backend_.upload_table(stored(name));
  }
  std::vector<float> values(const std::string& name, Index rows, Index cols, InterleavedHalf half) override {
    if (is_dry_run_) return std::vector<float>(rows * cols);
    const std::vector<float> by_rows = dequantize(rows_of(stored(name), half));
    stored(name).release_rows(0, stored(name).rows);
    std::vector<float> by_cols(by_rows.size());
    for (Index i = 0; i < rows * cols; ++i) by_cols[i % cols * rows + i / cols] = by_rows[i];
    return by_cols;
  }
  std::vector<LoraWeights> loras(const std::string& name, InterleavedHalf half) override {
    const auto as_stored = [&](const StoredTensor& one) { return Linear{backend_.upload_matrix(one, one.type), {}}; };
    std::vector<LoraWeights> loaded;
    for (auto [at, end] = checkpoint_.loras.equal_range(name); at != end; ++at) {
      const StoredLora& lora = at->second;
      loaded.push_back({lora.adapter, as_stored(lora.a), as_stored(rows_of(lora.b, half)), lora.scale});
    }
    return loaded;
  }
  Floats upload(std::span<const float> values) override { return backend_.upload_vector(values); }
  void prepare(Experts& experts) override { backend_.prepare(experts); }

  KeyTransform key_transform(Index layer, const Rope& rope) {
    if (is_dry_run_) {
      const std::vector<float> zeros(checkpoint_.config.layers[layer].attention()->kv_width());
      return {upload(zeros), upload(zeros), upload(zeros)};
    }
    const auto if_there = [&](char side, std::string_view suffix) {
      const std::string name = fmt::format("blk.{}.attn_{}{}", layer, side, suffix);
      return checkpoint_.tensors.contains(name) ? dequantize(stored(name)) : std::vector<float>();
    };
    const auto of = [&](char side) { return BiasAndNorm{if_there(side, ".bias"), if_there(side, "_norm.weight")}; };
    const KeyTransformValues derived =
        derive_key_transform(*checkpoint_.config.layers[layer].attention(), rope, of('q'), of('k'));
    return {upload(derived.shift), upload(derived.key_factors), upload(derived.query_factors)};
  }

 private:
  const StoredTensor& stored(std::string_view name) const { return checkpoint_.tensors.find(name)->second; }

  const Checkpoint& checkpoint_;
  const QuantPreset* preset_;
  bool is_dry_run_;
  std::set<std::string, std::less<>> left_in_file_;
  Backend& backend_;
};

// Whether this matrix is loaded as two, each with half of its rows: the Q projection and gate of gated attention, or a
// delta net's beta and alpha.
bool is_loaded_in_halves(const ModelConfig& config, std::string_view name) {
  if (name.ends_with(kBetaAlpha)) return true;
  const LayerConfig* layer = name.ends_with(".attn_q.weight") ? layer_config_of(config, name) : nullptr;
  return layer != nullptr && layer->attention() != nullptr && layer->attention()->gated;
}

// Not if it is quantized or rearranged while it is loaded.
bool can_stay_in_file(const Checkpoint& checkpoint, const std::string& name, const QuantPreset* preset) {
  const StoredTensor& tensor = checkpoint.tensors.at(name);
  return loaded_type(checkpoint, name, preset) == tensor.type && !tensor.generator &&
         !is_loaded_in_halves(checkpoint.config, name) && !is_conv_kernel(name);
}

// What it takes of the weights' memory unless it stays in its file. Vectors are not counted.
Index resident_bytes(const Checkpoint& checkpoint, const std::string& name, const QuantPreset* preset) {
  const StoredTensor& tensor = checkpoint.tensors.at(name);
  if (tensor.cols == 1 || checkpoint.is_only_looked_up(name)) return 0;
  return cpu::packed_bytes(loaded_type(checkpoint, name, preset), tensor.rows, tensor.cols);
}

Rope rope_of(const StackWeights& stack, RopeKind kind) {
  if (kind == RopeKind::kNone) return {};
  return kind == RopeKind::kLocal ? stack.local_rope : stack.rope;
}

// Adds what follows from the config and the tensors: RoPE, key transforms, and each layer's place in the cache.
void complete_stack(const ModelConfig& config, Index context, Loader& loader, StackWeights& stack) {
  stack.rope = config.rope.for_context(context);
  if (config.local_rope) stack.local_rope = config.local_rope->for_context(context);
  const KvLayout layout = config.kv_layout(DType::kF32, DType::kF32);
  Index next_full = 0;
  Index next_sliding = layout.layers - layout.sliding_layers;
  Index state_offset = 0;
  for (Index i = 0; i < config.num_layers(); ++i) {
    const LayerConfig& layer = config.layers[i];
    auto& mixer = stack.layers[i].mixer;
    if (auto* net = std::get_if<GatedDeltaNet>(&mixer)) net->rule.state_offset = state_offset;
    if (auto* conv = std::get_if<GatedShortConv>(&mixer)) conv->conv.state_offset = state_offset;
    state_offset += layer.state_floats();
    if (!layer.writes_kv()) continue;
    auto& attention = std::get<Attention>(mixer);
    attention.key_transform = loader.key_transform(i, rope_of(stack, layer.attention()->rope));
    attention.cache_layer = layer.is_sliding() ? next_sliding++ : next_full++;
  }
}

}  // namespace

std::set<std::string, std::less<>> matrices_left_in_file(const Checkpoint& checkpoint, const WeightOptions& options) {
  std::set<std::string, std::less<>> names;
  Index room = options.max_resident_bytes;
  for (const bool can_stay : {false, true}) {
    for (const auto& [name, tensor] : checkpoint.tensors) {
      const Index bytes = resident_bytes(checkpoint, name, options.preset);
      if (bytes == 0 || can_stay_in_file(checkpoint, name, options.preset) != can_stay) continue;
      room -= bytes;
      if (room < 0 && can_stay) names.insert(name);
    }
  }
  return names;
}

Weights load_weights(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend) {
  Loader loader(checkpoint, options, backend);
  Weights weights = describe_weights(checkpoint, loader);
  complete_stack(checkpoint.config, options.context, loader, weights.stack);
  return weights;
}

MtpWeights load_mtp_weights(const Checkpoint& model, const WeightOptions& options, Backend& backend) {
  WeightOptions remaining = options;
  for (const auto& [name, tensor] : model.tensors)
    remaining.max_resident_bytes -= resident_bytes(model, name, options.preset);
  Loader loader(*model.mtp, remaining, backend);
  MtpWeights weights = describe_mtp_weights(*model.mtp, loader);
  complete_stack(model.mtp->config, options.context, loader, weights.stack);
  return weights;
}

}  // namespace tarn
