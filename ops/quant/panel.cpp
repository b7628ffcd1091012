#include "ops/quant/panel.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/stored_tensor.h"

// Built with the scalar primitives, so that one description of each format serves both matmuls and dequantization.
#include "ops/quant/codebook_formats.h"

namespace tarn::cpu {
namespace {

// Where the first block of a row's panel is.
Index panel_offset(DType type, Index row, Index cols) {
  return row / kStripRows * kStripRows * bytes_of(type, cols) +
         row % kStripRows / kPanelRows * kPanelRows * layout_of(type).bytes;
}

template <class Field, size_t kRows>
void spread_fields(const std::array<const std::byte*, kRows>& rows, Index block_at, Index begin, Index end,
                   std::byte* packed, Index first_lane) {
  for (Index at = begin; at < end; at += sizeof(Field)) {
    Field fields[kRows];
    TARN_UNROLL
    for (size_t i = 0; i < kRows; ++i) fields[i] = load<Field>(rows[i] + block_at + at);
    std::memcpy(packed + at * kPanelRows + first_lane * sizeof(Field), fields, sizeof fields);
  }
}

// With many rows at once, each line of the panel is written whole, while it is in the L1 cache.
template <size_t kRows>
void pack_rows(DType type, const std::array<const std::byte*, kRows>& rows, Index cols, std::byte* panels,
               Index first_row) {
  std::byte* panel = panels + panel_offset(type, first_row, cols);
  const Index lane = first_row % kPanelRows;
  with_type(type, [=](auto constant) {
    constexpr BlockLayout kLayout = layout_of(decltype(constant)::value);
    using Narrow = std::conditional_t<kLayout.narrow_end == 1, std::uint8_t, std::uint16_t>;
    for (Index at = 0; at < cols / kLayout.values * kLayout.bytes; at += kLayout.bytes) {
      std::byte* packed = panel + at * kStripRows;
      spread_fields<std::uint32_t>(rows, at, 0, kLayout.narrow_begin, packed, lane);
      spread_fields<Narrow>(rows, at, kLayout.narrow_begin, kLayout.narrow_end, packed, lane);
      spread_fields<std::uint32_t>(rows, at, kLayout.narrow_end, kLayout.bytes, packed, lane);
    }
  });
}

template <DType kType, Index kRows>
void decode_blocks(const std::byte* blocks, Index lane, Index cols, float* out) {
  using Format = Format<kType>;
  for (Index col = 0; col < cols; col += Format::kValues, blocks += Format::kBytes * (kRows == 1 ? 1 : kStripRows)) {
    for_each_group<Format>([&](int g) {
      const auto group = Format::unpack({blocks, lane, kRows}, g);
      if constexpr (is_quantized(kType)) {
        for (int i = 0; i < group.kGroupSize; ++i) {
          *out++ = group.scale * static_cast<float>(group.codes[i / 4] >> (i % 4 * 8) & 0xFF) + group.min;
        }
      } else {
        *out++ = group.value;
      }
    });
  }
}

}  // namespace

void pack_row(DType type, const std::byte* values, Index cols, std::byte* panels, Index row) {
  pack_rows(type, std::array{values}, cols, panels, row);
}

void pack_panel(const StoredTensor& stored, Index first_row, std::byte* panels, Index place) {
  std::array<const std::byte*, kPanelRows> rows{};
  for (Index i = 0; i < kPanelRows; ++i) rows[i] = stored.row(std::min(first_row + i, stored.rows - 1));
  pack_rows(stored.type, rows, stored.cols, panels, place);
}

void decode_packed_row(DType type, const std::byte* panels, Index row, Index cols, float* out) {
  with_type(type, [=](auto constant) {
    decode_blocks<decltype(constant)::value, kPanelRows>(panels + panel_offset(type, row, cols), row % kPanelRows, cols,
                                                         out);
  });
}

void decode_row(DType type, const std::byte* values, Index cols, float* out) {
  with_type(type, [=](auto constant) { decode_blocks<decltype(constant)::value, 1>(values, 0, cols, out); });
}

}  // namespace tarn::cpu
