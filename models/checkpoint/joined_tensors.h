#pragma once

#include "models/checkpoint/checkpoint.h"

// Files hold some matrices as one, row after row: some projections, and the experts of a layer.
namespace tarn {

struct TensorPart {
  std::string name;
  Index rows;
};

// In order. A tensor that is not joined is its own one part, with `own_rows`.
std::vector<TensorPart> parts_of(const ModelConfig& config, std::string_view name, Index own_rows = 0);

// The GGUF tensor that holds `part`, which may be that itself.
std::string joined_name(const ModelConfig& config, std::string_view part);

// Files keep the keys and values of layers that use those of another.
bool is_left_over(const ModelConfig& config, std::string_view name);

// It also drops what is left over.
void split_joined_tensors(Checkpoint& checkpoint);

}  // namespace tarn
