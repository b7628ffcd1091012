#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "models/checkpoint/config.h"
#include "ops/stored_tensor.h"

namespace tarn {

inline constexpr std::string_view kEmbedding = "token_embd.weight";
inline constexpr std::string_view kPerLayerEmbedding = "per_layer_token_embd.weight";

// After a layer's prefix.
inline constexpr std::string_view kRouter = "ffn_gate_inp.weight";
inline constexpr std::string_view kSharedExpertGate = "ffn_gate_inp_shexp.weight";
inline constexpr std::string_view kConv1d = "ssm_conv1d.weight";
inline constexpr std::string_view kShortConvKernel = "shortconv.conv.weight";
inline constexpr std::string_view kBetaAlpha = "ssm_ba.weight";

inline bool is_conv_kernel(std::string_view name) {
  return name.ends_with(kConv1d) || name.ends_with(kShortConvKernel);
}

// Small matrices whose errors matter much. They are never quantized, and take no LoRA.
bool needs_full_precision(std::string_view name);

// 3 for "blk.3.attn_q.weight".
std::optional<Index> layer_of(std::string_view name);
inline std::string layer_prefix(Index layer) { return fmt::format("blk.{}.", layer); }

// Null for a tensor that belongs to none of the model's layers.
const LayerConfig* layer_config_of(const ModelConfig& config, std::string_view name);

using TensorMap = std::map<std::string, StoredTensor, std::less<>>;

// A LoraWeights as its file holds it.
struct StoredLora {
  Index adapter;
  StoredTensor a;
  StoredTensor b;
  float scale;
};

// A model's config and tensors, whatever the format of its files. Tensors go by their GGUF names, and fused ones are
// split. The vocabulary is read separately, since some commands need only one of the two.
struct Checkpoint {
  std::string_view output_name() const { return tensors.contains("output.weight") ? "output.weight" : kEmbedding; }
  // On a CPU such a table stays in its file, and only the rows in use take memory.
  bool is_only_looked_up(std::string_view name) const {
    return name == kPerLayerEmbedding || (name == kEmbedding && name != output_name());
  }
  Index parameters() const;

  // GGUF has no keys for which layers have experts, or a V projection. So a family gives a layer all that it may
  // have, and this keeps what the tensors show.
  void match_layers_to_tensors();

  // Makes a vector that no file holds, and keeps it alive.
  StoredTensor hold(std::vector<float> values);
  void transform_vector(StoredTensor& vector, FunctionRef<float(float)> transform);

  ModelConfig config;
  TensorMap tensors;
  std::vector<std::string> adapters;                          // their names
  std::multimap<std::string, StoredLora, std::less<>> loras;  // by the name of the matrix
  std::vector<std::shared_ptr<const void>> storage;           // keeps the tensors' bytes alive

  // The multi-token prediction layer, or null. It only drafts tokens, so it is no part of the above. See mtp.h.
  std::shared_ptr<const Checkpoint> mtp;
};

// Converts to floats, row after row.
std::vector<float> dequantize(const StoredTensor& tensor);

}  // namespace tarn
