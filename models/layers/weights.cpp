#include "models/layers/weights.h"

#include "core/error.h"
#include "models/checkpoint/rearranged.h"
#include "models/layers/description.h"
#include "models/layers/key_transform.h"
#include "ops/quant/panel.h"

namespace tarn {
namespace {

class Checker final : public TensorSource {
 public:
  explicit Checker(const TensorMap& tensors) : tensors_(tensors) {}

  Matrix matrix(const std::string& name, Index rows, Index cols, Alternate part) override {
    return table(name, part.run == 0 ? rows : 2 * rows, cols);
  }
  Matrix table(std::string_view name, Index rows, Index cols) override {
    const auto found = tensors_.find(name);
    if (found == tensors_.end())
      throw Error(fmt::format("the tensor {} is missing", name), "download or convert the model again");
    if (found->second.rows != rows || found->second.cols != cols) {
      throw Error(fmt::format("the tensor {} is {} x {}, but the model's sizes call for {} x {}", name,
                              found->second.rows, found->second.cols, rows, cols),
                  "download or convert the model again");
    }
    used_.emplace(name);
    return {};
  }
  std::vector<float> values(const std::string& name, Index rows, Index cols, Alternate part) override {
    matrix(name, rows, cols, part);
    return {};
  }
  std::vector<LoraWeights> loras(const std::string& /*name*/, Alternate /*part*/) override { return {}; }
  Floats upload(std::span<const float> /*values*/) override { return {}; }
  void prepare(Experts& /*experts*/) override {}

  bool has_used(const std::string& name) const { return used_.contains(name); }

 private:
  const TensorMap& tensors_;
  std::set<std::string> used_;
};

StoredTensor part_of(const StoredTensor& whole, Alternate part) {
  if (part.run == 0) return whole;
  return picked_rows(whole, whole.rows / 2,
                     [part](Index row) { return row + (row / part.run + part.phase) * part.run; });
}

class Loader final : public TensorSource {
 public:
  Loader(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend)
      : checkpoint_(checkpoint),
        preset_(options.preset),
        left_in_file_(matrices_left_in_file(checkpoint, options)),
        backend_(backend) {}

  Matrix matrix(const std::string& name, Index /*rows*/, Index /*cols*/, Alternate part) override {
    if (left_in_file_.contains(name)) return backend_.upload_table(stored(name));
    return backend_.upload_matrix(part_of(stored(name), part), loaded_type(checkpoint_, name, preset_));
  }
  Matrix table(std::string_view name, Index /*rows*/, Index /*cols*/) override {
    return backend_.upload_table(stored(name));
  }
  std::vector<float> values(const std::string& name, Index rows, Index cols, Alternate part) override {
    const std::vector<float> by_rows = widen(part_of(stored(name), part));
    stored(name).release_rows(0, stored(name).rows);
    std::vector<float> by_cols(by_rows.size());
    for (Index i = 0; i < rows * cols; ++i) by_cols[i % cols * rows + i / cols] = by_rows[i];
    return by_cols;
  }
  std::vector<LoraWeights> loras(const std::string& name, Alternate part) override {
    const auto as_stored = [&](const StoredTensor& one) { return Linear{backend_.upload_matrix(one, one.type), {}}; };
    std::vector<LoraWeights> loaded;
    for (auto [at, end] = checkpoint_.loras.equal_range(name); at != end; ++at) {
      const StoredLora& change = at->second;
      loaded.push_back({change.adapter, as_stored(change.down), as_stored(part_of(change.up, part)), change.scale});
    }
    return loaded;
  }
  Floats upload(std::span<const float> values) override { return backend_.upload_vector(values); }
  void prepare(Experts& experts) override { backend_.prepare(experts); }

  KeyTransform key_transform(Index layer, const Rope& rotation) {
    const auto if_there = [&](char side, std::string_view suffix) {
      const std::string name = fmt::format("blk.{}.attn_{}{}", layer, side, suffix);
      return checkpoint_.tensors.contains(name) ? widen(stored(name)) : std::vector<float>();
    };
    const auto shape = [&](char side) { return HeadShape{if_there(side, ".bias"), if_there(side, "_norm.weight")}; };
    const KeyTransformValues derived =
        derive_key_transform(checkpoint_.config, layer, rotation, shape('q'), shape('k'));
    return {upload(derived.shift), upload(derived.key_factors), upload(derived.query_factors)};
  }

 private:
  const StoredTensor& stored(std::string_view name) const { return checkpoint_.tensors.find(name)->second; }

  const Checkpoint& checkpoint_;
  const QuantPreset* preset_;
  std::set<std::string, std::less<>> left_in_file_;
  Backend& backend_;
};

// The back ends treat a layer's experts as alike.
bool is_odd_expert(const Checkpoint& checkpoint, const std::string& name) {
  const size_t at = name.find("experts.");
  if (at == std::string::npos || name.ends_with(".bias")) return false;
  const auto first = checkpoint.tensors.find(name.substr(0, at) + "experts.0." + name.substr(name.find("ffn_")));
  return first->second.type != checkpoint.tensors.at(name).type;
}

// Not if it is quantized or rearranged while it is loaded.
bool can_stay_in_file(const Checkpoint& checkpoint, const std::string& name, const QuantPreset* preset) {
  const StoredTensor& tensor = checkpoint.tensors.at(name);
  return loaded_type(checkpoint, name, preset) == tensor.type && !tensor.generator &&
         !is_parted(checkpoint.config, name) && !name.ends_with(kTaps);
}

}  // namespace

void check_tensors(const Checkpoint& checkpoint) {
  Checker checker(checkpoint.tensors);
  describe_weights(checkpoint, checker);
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (checker.has_used(name) && !is_odd_expert(checkpoint, name)) continue;
    throw Error(fmt::format("the tensor {} is not supported in a {} model of {} layers", name,
                            checkpoint.config.family->name, checkpoint.config.layers),
                "use a plain model of that family");
  }
  const ModelConfig& c = checkpoint.config;
  c.rotation.check(c.head_dim);
  if (c.sliding_rotation) c.sliding_rotation->check(c.head_dim_for(true));
}

bool is_parted(const ModelConfig& config, std::string_view name) {
  return config.family->gates_attention && name.ends_with(".attn_q.weight");
}

std::set<std::string, std::less<>> matrices_left_in_file(const Checkpoint& checkpoint, const WeightOptions& options) {
  std::set<std::string, std::less<>> names;
  Index room = options.max_resident_bytes;
  for (const bool can_stay : {false, true}) {
    for (const auto& [name, tensor] : checkpoint.tensors) {
      if (tensor.cols == 1 || checkpoint.is_only_looked_up(name)) continue;
      if (can_stay_in_file(checkpoint, name, options.preset) != can_stay) continue;
      room -= cpu::packed_bytes(loaded_type(checkpoint, name, options.preset), tensor.rows, tensor.cols);
      if (room < 0 && can_stay) names.insert(name);
    }
  }
  return names;
}

Weights load_weights(const Checkpoint& checkpoint, const WeightOptions& options, Backend& backend) {
  Loader loader(checkpoint, options, backend);
  Weights weights = describe_weights(checkpoint, loader);
  const ModelConfig& c = checkpoint.config;
  weights.rotation = c.rotation.for_context(options.context);
  if (c.sliding_rotation) weights.sliding_rotation = c.sliding_rotation->for_context(options.context);
  const KvLayout layout = c.kv_layout(DType::kF32, DType::kF32);
  Index next_lasting = 0;
  Index next_sliding = layout.layers - layout.sliding_layers;
  Index state_offset = 0;
  for (Index i = 0; i < c.layers; ++i) {
    auto& mixer = weights.layers[i].mixer;
    if (c.recurs(i))
      std::get<GatedDeltaNet>(mixer).net.state_offset =
          std::exchange(state_offset, state_offset + c.delta.state_floats());
    if (!c.stores(i)) continue;
    auto& attention = std::get<Attention>(mixer);
    attention.key_transform =
        loader.key_transform(i, c.has_own_rotation(i) ? weights.sliding_rotation : weights.rotation);
    attention.cache_layer = c.is_sliding(i) ? next_sliding++ : next_lasting++;
  }
  return weights;
}

}  // namespace tarn
