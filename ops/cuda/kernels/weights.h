#pragma once

#include "ops/cuda/kernels/primitives.h"

// It is written in terms of the primitives, so it must come after them.
#include "ops/quant/codebook_formats.h"

namespace tarn::cuda {
namespace {

// The block that holds one weight. Rows are padded to whole strips.
template <DType kType>
TARN_INLINE Block block_of(const Panels& weights, int row, int col) {
  using Format = Format<kType>;
  const Index in_strips = row / cpu::kStripRows * (weights.cols / Format::kValues) + col / Format::kValues;
  const Index panel = row % cpu::kStripRows / cpu::kPanelRows;
  return {weights.data + (in_strips * cpu::kStripRows + panel * cpu::kPanelRows) * Format::kBytes,
          row % cpu::kPanelRows};
}

template <DType kType>
TARN_INLINE typename Format<kType>::Group group_of(const Panels& weights, int row, int col) {
  using Format = Format<kType>;
  return Format::unpack(block_of<kType>(weights, row, col), col % int{Format::kValues} / Format::Group::kGroupSize);
}

}  // namespace
}  // namespace tarn::cuda
