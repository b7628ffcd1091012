#include "models/checkpoint/rearranged.h"

#include <algorithm>

namespace tarn {
namespace {

StoredTensor made_from(const StoredTensor& source, Index rows, Index cols, decltype(RowGenerator::make_row) make_row) {
  RowGenerator generator = {std::move(make_row), [source] { source.release_rows(0, source.rows); }};
  return {.type = source.type,
          .rows = rows,
          .cols = cols,
          .generator = std::make_shared<RowGenerator>(std::move(generator))};
}

}  // namespace

StoredTensor picked_rows(const StoredTensor& source, Index rows, Order order) {
  return made_from(source, rows, source.cols, [source, order = std::move(order)](Index row, std::byte* out) {
    const std::byte* values = source.row(order(row), out);
    if (values != out) std::copy_n(values, source.row_bytes(), out);
  });
}

StoredTensor picked_cols(const StoredTensor& source, Order order) {
  return made_from(source, source.rows, source.cols, [source, order = std::move(order)](Index row, std::byte* out) {
    const Index size = bytes_of(source.type, 1);
    for (Index col = 0; col < source.cols; ++col)
      std::copy_n(source.row(row) + order(col) * size, size, out + col * size);
  });
}

StoredTensor transposed(const StoredTensor& source, Index rows, Order order) {
  return made_from(source, rows, source.rows, [source, order = std::move(order)](Index row, std::byte* out) {
    const Index size = bytes_of(source.type, 1);
    const Index at = order(row) * size;
    for (Index col = 0; col < source.rows; ++col) std::copy_n(source.row(col) + at, size, out + col * size);
  });
}

}  // namespace tarn
