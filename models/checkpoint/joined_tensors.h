#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/checkpoint/rearranged.h"

// Files store some matrices as one tensor, row after row: fused projections, and the experts of a layer.
namespace tarn {

struct TensorPart {
  std::string name;
  Index rows;
  Order order = {};  // where its rows lie, if they do not just follow those of the part before

  // `first` counts the rows of the parts before it.
  StoredTensor view_in(const StoredTensor& joined, Index first) const {
    return order ? picked_rows(joined, rows, order) : joined.row_range(first, rows);
  }
};

// In order. A tensor that is not joined is its own one part, with `own_rows`.
std::vector<TensorPart> parts_of(const ModelConfig& config, std::string_view name, Index own_rows = 0);

// The GGUF tensor that holds `part`, which may be that itself.
std::string joined_name(const ModelConfig& config, std::string_view part);

// Files may keep the K and V tensors of a layer that shares another's KV cache.
bool is_unused_kv(const ModelConfig& config, std::string_view name);

// It also drops those unused tensors.
void split_joined_tensors(Checkpoint& checkpoint);

}  // namespace tarn
