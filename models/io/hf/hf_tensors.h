#pragma once

#include "models/io/hf/safetensors.h"

// From the names and orders of transformers to those of GGUF.
namespace tarn {

// Nothing for a tensor that text does not need, or one of an MTP layer.
std::optional<std::string> gguf_name(std::string name, const FileLayout& layout);

// The tensors of the first MTP layer, renamed so that gguf_name gives them the names in mtp.h.
TensorMap mtp_as_first_layer(const TensorMap& tensors);

// transformers has a delta net's value heads grouped by their key head, and Qwen3.5's GGUF interleaves the groups.
// These put the rows, or the columns, of the tensor of this GGUF name in GGUF's order. They leave all other tensors as
// they are.
StoredTensor with_rows_in_order(const ModelConfig& config, std::string_view name, const StoredTensor& tensor);
StoredTensor with_cols_in_order(const ModelConfig& config, std::string_view name, const StoredTensor& tensor);

// For FileLayout::hf_transposes_experts: replaces each layer's stacks by a matrix and a bias for each expert.
void unstack_experts(Checkpoint& checkpoint, const std::map<std::string, ByteTensor>& packed);

// Likewise for Qwen3-VL, whose stacks are published transposed, but which transformers may save either way.
void unstack_experts_if_transposed(Checkpoint& checkpoint);

}  // namespace tarn
