#include "models/checkpoint/rearranged.h"

#include <algorithm>

namespace tarn {

StoredTensor generated_from(const StoredTensor& source, Index rows, Index cols, RowGenerator::MakeRow make_row) {
  return generated_tensor(source.type, rows, cols,
                          {std::move(make_row), [source] { source.release_rows(0, source.rows); }});
}

StoredTensor picked_rows(const StoredTensor& source, Index rows, Order order) {
  return generated_from(source, rows, source.cols, [source, order = std::move(order)](Index row, std::byte* out) {
    const std::byte* values = source.row(order(row), out);
    if (values != out) std::copy_n(values, source.row_bytes(), out);
  });
}

StoredTensor picked_cols(const StoredTensor& source, Order order) {
  return generated_from(source, source.rows, source.cols,
                        [source, order = std::move(order)](Index row, std::byte* out) {
                          const Index size = bytes_of(source.type, 1);
                          for (Index col = 0; col < source.cols; ++col)
                            std::copy_n(source.row(row) + order(col) * size, size, out + col * size);
                        });
}

StoredTensor transposed(const StoredTensor& source, Index rows, Order order) {
  return generated_from(source, rows, source.rows, [source, order = std::move(order)](Index row, std::byte* out) {
    const Index size = bytes_of(source.type, 1);
    const Index at = order(row) * size;
    for (Index col = 0; col < source.rows; ++col) std::copy_n(source.row(col) + at, size, out + col * size);
  });
}

}  // namespace tarn
