#pragma once

#include <functional>
#include <memory>

#include "core/dtype.h"
#include "core/os/mapped_file.h"

namespace tarn {

// Where a row lies if each group of rows has its two halves interleaved, as GGUF stores the queries and keys of some
// families for RoPE. A group of zero rows means no interleaving.
inline Index interleaved_index(Index row, Index group) {
  if (group == 0) return row;
  const Index within = row % group;
  return row - within + 2 * (within % (group / 2)) + within / (group / 2);
}

// Produces the rows of a matrix on demand, from a file that holds it in another arrangement, so that it is never in
// memory twice.
struct RowGenerator {
  using MakeRow = std::function<void(Index row, std::byte* out)>;

  MakeRow make_row;
  std::function<void()> release_source;
};

// A view of a matrix as a model file holds it. A vector has one column.
struct StoredTensor {
  DType type = DType::kF32;
  Index rows = 0;
  Index cols = 0;
  const std::byte* data = nullptr;
  const MappedFile* file = nullptr;  // where `data` lies, if in a file
  // If not zero, the file interleaves the two halves of each group of this many rows, and row() undoes that.
  Index interleaved_rows = 0;
  std::shared_ptr<const RowGenerator> generator = {};  // in place of `data`
  Index first_generated_row = 0;

  Index row_bytes() const { return bytes_of(type, cols); }
  Index bytes() const { return rows * row_bytes(); }

  // Only for a tensor that has `data`.
  const std::byte* row(Index index) const { return data + interleaved_index(index, interleaved_rows) * row_bytes(); }

  // For any tensor. The result may lie in `scratch`, which has room for a row.
  const std::byte* row(Index index, std::byte* scratch) const {
    if (!generator) return row(index);
    generator->make_row(first_generated_row + index, scratch);
    return scratch;
  }

  // `first` is a multiple of `interleaved_rows`.
  StoredTensor row_range(Index first, Index count) const {
    if (generator) return {type, count, cols, nullptr, nullptr, 0, generator, first_generated_row + first};
    return {type, count, cols, data + first * row_bytes(), file, interleaved_rows};
  }

  // Says that these rows have been copied, so that they need not stay in memory twice.
  void release_rows(Index first, Index count) const {
    if (generator) generator->release_source();
    if (file != nullptr) file->release(data + first * row_bytes(), count * row_bytes());
  }
};

inline StoredTensor generated_tensor(DType type, Index rows, Index cols, RowGenerator generator) {
  return {.type = type, .rows = rows, .cols = cols, .generator = std::make_shared<RowGenerator>(std::move(generator))};
}

}  // namespace tarn
