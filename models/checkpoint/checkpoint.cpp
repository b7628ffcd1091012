#include "models/checkpoint/checkpoint.h"

#include "core/strings.h"
#include "ops/quant/panel.h"

namespace tarn {

bool needs_full_precision(std::string_view name) {
  return name.ends_with(kRouter) || name.ends_with(kSharedExpertGate) || is_conv_kernel(name);
}

std::optional<Index> layer_of(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '.');
  const std::optional<Index> layer = parts.size() > 2 && parts[0] == "blk" ? number_in<Index>(parts[1]) : std::nullopt;
  return layer >= 0 ? layer : std::nullopt;
}

const LayerConfig* layer_config_of(const ModelConfig& config, std::string_view name) {
  const std::optional<Index> layer = layer_of(name);
  return layer && *layer < config.num_layers() ? &config.layers[*layer] : nullptr;
}

void Checkpoint::match_layers_to_tensors() {
  for (Index i = 0; i < config.num_layers(); ++i) {
    const auto has = [&](std::string_view name) { return tensors.contains(layer_prefix(i).append(name)); };
    LayerConfig& layer = config.layers[i];
    if (!has(kRouter)) layer.moe.reset();
    if (layer.moe && layer.moe->kind == MoeKind::kRoutedOnly) layer.mlp.reset();
    if (layer.attention() != nullptr && has("attn_v.weight")) layer.attention()->k_eq_v = false;
  }
}

Index Checkpoint::parameters() const {
  Index count = 0;
  for (const auto& [name, tensor] : tensors) count += tensor.rows * tensor.cols;
  return count;
}

StoredTensor Checkpoint::hold(std::vector<float> values) {
  const auto held = std::make_shared<const std::vector<float>>(std::move(values));
  storage.push_back(held);
  return {DType::kF32, std::ssize(*held), 1, std::as_bytes(std::span(*held)).data()};
}

void Checkpoint::transform_vector(StoredTensor& vector, FunctionRef<float(float)> transform) {
  require_sound(vector.cols == 1, "the width of a vector", vector.cols);
  std::vector<float> values = dequantize(vector);
  for (float& value : values) value = transform(value);
  vector = hold(std::move(values));
}

std::vector<float> dequantize(const StoredTensor& tensor) {
  std::vector<float> values(tensor.rows * tensor.cols);
  std::vector<std::byte> scratch(tensor.row_bytes());
  for (Index i = 0; i < tensor.rows; ++i)
    cpu::decode_row(tensor.type, tensor.row(i, scratch.data()), tensor.cols, &values[i * tensor.cols]);
  return values;
}

}  // namespace tarn
