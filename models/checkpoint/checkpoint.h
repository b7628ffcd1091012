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
inline constexpr std::string_view kLayerEmbedding = "per_layer_token_embd.weight";

// After a layer's prefix.
inline constexpr std::string_view kRouter = "ffn_gate_inp.weight";
inline constexpr std::string_view kDenseGate = "ffn_gate_inp_shexp.weight";
inline constexpr std::string_view kTaps = "ssm_conv1d.weight";

// Small matrices that much depends on. They are never quantized, and take no adapter.
bool is_delicate(std::string_view name);

// 3 for "blk.3.attn_q.weight".
std::optional<Index> layer_of(std::string_view name);

using TensorMap = std::map<std::string, StoredTensor, std::less<>>;

// See LoraWeights.
struct StoredLora {
  Index adapter;
  StoredTensor down;
  StoredTensor up;
  float scale;
};

// A model as its files hold it, whatever their format. Tensors go by their GGUF names, but those that a file joins
// are apart. The vocabulary is read apart too, since some commands need only the one or the other.
struct Checkpoint {
  std::string_view output_name() const { return tensors.contains("output.weight") ? "output.weight" : kEmbedding; }
  // On a CPU such a table stays in its file, and only the rows in use take memory.
  bool is_only_looked_up(std::string_view name) const {
    return name == kLayerEmbedding || (name == kEmbedding && name != output_name());
  }
  Index parameters() const;

  // A vector that no file holds as it is.
  StoredTensor hold(std::vector<float> values);
  void change_vector(StoredTensor& vector, FunctionRef<float(float)> change);

  ModelConfig config;
  TensorMap tensors;
  std::vector<std::string> adapters;                          // their names
  std::multimap<std::string, StoredLora, std::less<>> loras;  // theirs, by the name of the matrix
  std::vector<std::shared_ptr<const void>> storage;           // the files that the tensors lie in, and what is held
};

// Row after row.
std::vector<float> widen(const StoredTensor& tensor);

}  // namespace tarn
