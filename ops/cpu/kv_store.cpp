#include "ops/cpu/kv_store.h"

#include <algorithm>
#include <array>

namespace tarn::cpu {

void rope_and_cache_kv(const Context& context, Tensor qkv, const HeadTransform& transform, const Batch& batch,
                       Index layer, Tensor queries) {
  const Kernels& kernels = context.kernels;
  const LayerLayout kv = batch.kv.of(layer);
  const Index size = kv.head_dim;
  const Index width = kv.padded_head_dim();
  const Index group_cols = queries.cols / kv.num_kv_heads;
  const KeyTransform& mixing = transform.key_transform;
  const auto store_head = [&](Index row, Index head) {
    const auto rotate = [&](const float* x, const Norm& norm, float* out) {
      if (!norm.empty()) {
        kernels.rms_norm(x, norm.weight.data(), norm.epsilon, size, out);
        x = out;
      }
      const Index turning = transform.rotation.cols;
      kernels.rotate(x, transform.rotation.row(row), turning, out);
      if (x != out) std::copy(x + turning, x + size, out + turning);
    };
    const Index at = head * size;
    for (Index col = head * group_cols; col < (head + 1) * group_cols; col += size) {
      rotate(qkv.row(row) + col, transform.query_norm, queries.row(row) + col);
      if (mixing.applies_to(kv)) kernels.mix(nullptr, mixing.query_factors.data() + at, size, queries.row(row) + col);
    }

    if (qkv.cols == queries.cols) return;
    std::byte* block = batch.run_of(row).blocks_of(kv)[batch.positions[row] / kBlockTokens];
    const Index slot = batch.positions[row] % kBlockTokens;
    std::array<float, kMaxHeadDim> padded;
    std::array<std::byte, sizeof padded> encoded;
    std::fill(padded.data() + size, padded.data() + width, 0.0F);
    const float* key = qkv.row(row) + queries.cols + at;
    rotate(key, transform.key_norm, padded.data());
    if (mixing.applies_to(kv))
      kernels.mix(mixing.shift.data() + at, mixing.key_factors.data() + at, size, padded.data());
    kernels.encode(kv.key_type, padded.data(), width, encoded.data());
    pack_row(kv.key_type, encoded.data(), width, block + kv.keys_at(head), slot);

    std::copy_n(qkv.row(row) + qkv.cols - kv.num_kv_heads * size + at, size, padded.data());
    if (const Norm& norm = transform.value_norm; !norm.empty())
      kernels.rms_norm(padded.data(), norm.weight.data(), norm.epsilon, size, padded.data());
    const Index slice_bytes = bytes_of(kv.value_type, kQuantSpan);
    for (Index slice = 0; slice < width / kQuantSpan; ++slice) {
      std::byte* place = block + kv.values_at(head) + (slice * kBlockTokens + slot) * slice_bytes;
      kernels.encode(kv.value_type, &padded[slice * kQuantSpan], kQuantSpan, place);
    }
  };
  context.parallel_for(batch.rows() * kv.num_kv_heads, [&](Index index, int /*thread*/) {
    store_head(index / kv.num_kv_heads, index % kv.num_kv_heads);
  });
}

}  // namespace tarn::cpu
