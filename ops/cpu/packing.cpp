#include "ops/cpu/packing.h"

#include <algorithm>
#include <cstring>

#include "ops/cpu/row_converter.h"
#include "ops/quant/panel.h"

namespace tarn::cpu {

void pack_matrix(const Context& context, const StoredTensor& stored, DType type, std::byte* panels) {
  const Index row_bytes = bytes_of(type, stored.cols);
  const RowConverter converter(context, stored, type);
  const bool is_copied = type == stored.type && !stored.generator;
  const Index whole_rows = stored.rows / kStripRows * kStripRows;
  std::memset(panels + whole_rows * row_bytes, 0,
              packed_bytes(type, stored.rows, stored.cols) - whole_rows * row_bytes);
  const Index rows_at_once = round_up(ceil_div(kPackedAtOnce, stored.row_bytes()), kStripRows);
  for (Index first = 0; first < stored.rows; first += rows_at_once) {
    const Index count = std::min(rows_at_once, stored.rows - first);
    context.parallel_for(ceil_div(count, kStripRows), [&](Index strip, int thread) {
      const Index begin = first + strip * kStripRows;
      const Index end = std::min(begin + kStripRows, stored.rows);
      Index row = begin;
      for (; is_copied && row + kPanelRows <= end; row += kPanelRows) pack_panel(stored, row, panels, row);
      for (; row < end; ++row) pack_row(type, converter.row(row, thread), stored.cols, panels, row);
    });
    stored.release_rows(first, count);
  }
}

}  // namespace tarn::cpu
