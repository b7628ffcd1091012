#pragma once

#include "core/dtype.h"

namespace tarn {
struct StoredTensor;
}  // namespace tarn

// How the CPU lays out weights, and the keys in the cache.
//
// A panel is 16 rows with their blocks interleaved field by field: each 32-bit word (or narrower field) of a block is
// followed by the same field of the next 15 rows. One vector load so takes a field of many rows, a row to a lane, and
// no product needs a horizontal sum. A panel is exactly as large as its rows.
//
// Four panels make a strip, the unit of work. They take turns block by block, so that a product reads one stream in
// order. A matrix is padded with rows of zeros to whole strips.
namespace tarn::cpu {

inline constexpr Index kPanelRows = 16;
inline constexpr Index kStripRows = 64;

constexpr Index packed_bytes(DType type, Index rows, Index cols) {
  return round_up(rows, kStripRows) * bytes_of(type, cols);
}

// Puts `values`, a row of `cols` numbers as a file stores it, in its place among `panels`.
void pack_row(DType type, const std::byte* values, Index cols, std::byte* panels, Index row);

// The same, and quicker, for the kPanelRows rows from `first_row` on of a tensor without a recipe. Any past the end
// repeat the last.
void pack_panel(const StoredTensor& stored, Index first_row, std::byte* panels, Index place);

// The inverse of pack_row(), and on to floats.
void decode_packed_row(DType type, const std::byte* panels, Index row, Index cols, float* out);

// Widens a row as a file stores it.
void decode_row(DType type, const std::byte* values, Index cols, float* out);

}  // namespace tarn::cpu
