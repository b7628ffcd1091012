#pragma once

#include "core/dtype.h"

namespace tarn {
struct StoredTensor;
}  // namespace tarn

// The packed layout of weights, and of the keys in the CPU's KV cache.
//
// A panel is 16 rows with their blocks interleaved field by field: each 32-bit word (or narrower field) of a block is
// followed by the same field of the next 15 rows. So one vector load takes a field of many rows, one row per lane, and
// no matmul needs a horizontal sum. A panel is exactly as large as its rows.
//
// Four panels make a strip, the unit of work. They are interleaved block by block, so that a matmul reads memory
// sequentially. A matrix is padded with rows of zeros to whole strips.
namespace tarn::cpu {

inline constexpr Index kPanelRows = 16;
inline constexpr Index kStripRows = 64;

constexpr Index packed_bytes(DType type, Index rows, Index cols) {
  return round_up(rows, kStripRows) * bytes_of(type, cols);
}

// Puts `values`, a row of `cols` numbers as a file stores it, in its place among `panels`.
void pack_row(DType type, const std::byte* values, Index cols, std::byte* panels, Index row);

// The same, and quicker, for the kPanelRows rows from `first_row` on of a tensor that has `data`. Rows past the end
// repeat the last.
void pack_panel(const StoredTensor& stored, Index first_row, std::byte* panels, Index place);

// Dequantizes a row that pack_row() has stored.
void decode_packed_row(DType type, const std::byte* panels, Index row, Index cols, float* out);

// Dequantizes a row as a file stores it.
void decode_row(DType type, const std::byte* values, Index cols, float* out);

}  // namespace tarn::cpu
