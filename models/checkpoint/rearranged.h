#pragma once

#include "ops/stored_tensor.h"

// Views of a stored tensor in another order. Nothing is read before their rows are asked for.
namespace tarn {

// A tensor of the source's type whose rows `make_row` computes from it. Releasing its rows releases the source's.
StoredTensor generated_from(const StoredTensor& source, Index rows, Index cols, RowGenerator::MakeRow make_row);

// For each place in the view, the one in the source.
using Order = std::function<Index(Index)>;

StoredTensor picked_rows(const StoredTensor& source, Index rows, Order order);

// These two are for floating-point tensors without a RowGenerator. In the second, columns become rows.
StoredTensor picked_cols(const StoredTensor& source, Order order);
StoredTensor transposed(const StoredTensor& source, Index rows, Order order);

}  // namespace tarn
