#include "models/checkpoint/quant_preset.h"

namespace tarn {
namespace {

using enum DType;

constexpr auto kQuantPresets = std::to_array<QuantPreset>({
    {"f16", 1, kF16, kF16, kF16},
    {"bf16", 32, kBF16, kBF16, kBF16},
    {"q8_0", 7, kQ8_0, kQ8_0, kQ8_0},
    {"q6_k", 18, kQ6_K, kQ6_K, kQ6_K},
    {"q5_k_m", 17, kQ5_K, kQ6_K, kQ6_K},
    {"q4_k_m", 15, kQ4_K, kQ6_K, kQ6_K},
    {"q4_0", 2, kQ4_0, kQ4_0, kQ8_0},
});

// The first and last eighth of the layers, and every third between them, as in llama.cpp's presets of these names.
bool is_sensitive(std::string_view name, const ModelConfig& config) {
  const Index layers = config.num_layers();
  const bool is_v_proj = name.ends_with(".attn_v.weight") && !config.layout.fused_projections;
  if (!is_v_proj && !name.ends_with(".ffn_down.weight")) return false;
  const Index layer = layer_of(name).value_or(0);
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// For rows that are no multiple of 256: a type with short blocks that is at least as accurate.
DType with_short_blocks(DType type) {
  return type == kQ4_K ? kQ5_0 : type == kQ5_K ? kQ5_1 : type == kQ6_K ? kQ8_0 : type;
}

}  // namespace

std::span<const QuantPreset> quant_presets() { return kQuantPresets; }

DType preset_type(const Checkpoint& checkpoint, std::string_view name, const QuantPreset& preset) {
  const StoredTensor& stored = checkpoint.tensors.find(name)->second;
  if (stored.cols == 1 || needs_full_precision(name) || is_quantized(stored.type)) return stored.type;
  if (name == "per_layer_model_proj.weight") return stored.type;  // its errors would reach every layer
  const DType wanted = name == checkpoint.output_name() || name == kPerLayerEmbedding ? preset.output
                       : is_sensitive(name, checkpoint.config)                        ? preset.sensitive
                                                                                      : preset.usual;
  for (const DType type : {wanted, with_short_blocks(wanted)}) {
    if (stored.cols % layout_of(type).values == 0) return type;
  }
  return stored.type;
}

DType loaded_type(const Checkpoint& checkpoint, std::string_view name, const QuantPreset* preset) {
  if (preset == nullptr || checkpoint.is_only_looked_up(name)) return checkpoint.tensors.find(name)->second.type;
  return preset_type(checkpoint, name, *preset);
}

}  // namespace tarn
