#include "models/checkpoint/mxfp4.h"

#include "models/checkpoint/rearranged.h"

namespace tarn {

void rebuild_mxfp4_block(std::byte scale, const std::byte* neighbours, std::byte* out) {
  constexpr Index kHalf = layout_of(DType::kMXFP4).values / 2;
  const auto code = [&](Index i) { return neighbours[i / 2] >> (i % 2 * 4) & std::byte{15}; };
  out[0] = scale;
  for (Index i = 0; i < kHalf; ++i) out[1 + i] = code(i) | code(i + kHalf) << 4;
}

StoredTensor with_rebuilt_mxfp4_blocks(const StoredTensor& source) {
  return generated_from(source, source.rows, source.cols, [source](Index row, std::byte* out) {
    const std::byte* blocks = source.row(row);
    for (Index at = 0, end = source.row_bytes(); at < end; at += layout_of(DType::kMXFP4).bytes)
      rebuild_mxfp4_block(blocks[at], blocks + at + 1, out + at);
  });
}

}  // namespace tarn
