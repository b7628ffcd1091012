#include "ops/cpu/kv_store.h"

#include <algorithm>
#include <array>

namespace tarn::cpu {

void rope_and_cache_kv(const Context& context, Tensor qkv, const HeadTransform& transform, const Batch& batch,
                       Index layer, Tensor queries) {
  const Kernels& kernels = context.kernels;
  const LayerLayout kv = batch.kv.of(layer);
  const Index head_dim = kv.head_dim;
  const Index padded_dim = kv.padded_head_dim();
  const Index group_cols = queries.cols / kv.num_kv_heads;
  const KeyTransform& smoothing = transform.key_transform;
  const auto store_head = [&](Index row, Index head) {
    const auto norm_and_rope = [&](const float* x, const Norm& norm, float* out) {
      if (!norm.empty()) {
        kernels.rms_norm(x, norm.weight.data(), norm.epsilon, head_dim, out);
        x = out;
      }
      const Index rotary_dim = transform.cos_sin.cols;
      kernels.rope(x, transform.cos_sin.row(row), rotary_dim, out);
      if (x != out) std::copy(x + rotary_dim, x + head_dim, out + rotary_dim);
    };
    const Index at = head * head_dim;
    for (Index col = head * group_cols; col < (head + 1) * group_cols; col += head_dim) {
      norm_and_rope(qkv.row(row) + col, transform.query_norm, queries.row(row) + col);
      if (smoothing.applies_to(kv))
        kernels.smooth_head(nullptr, smoothing.query_factors.data() + at, head_dim, queries.row(row) + col);
    }

    if (qkv.cols == queries.cols) return;
    std::byte* block = batch.run_of(row).blocks_of(kv)[batch.positions[row] / kBlockTokens];
    const Index slot = batch.positions[row] % kBlockTokens;
    std::array<float, kMaxHeadDim> padded;
    std::array<std::byte, sizeof padded> encoded;
    std::fill(padded.data() + head_dim, padded.data() + padded_dim, 0.0F);
    const float* key = qkv.row(row) + queries.cols + at;
    norm_and_rope(key, transform.key_norm, padded.data());
    if (smoothing.applies_to(kv))
      kernels.smooth_head(smoothing.shift.data() + at, smoothing.key_factors.data() + at, head_dim, padded.data());
    kernels.encode(kv.key_type, padded.data(), padded_dim, encoded.data());
    pack_row(kv.key_type, encoded.data(), padded_dim, block + kv.keys_offset(head), slot);

    std::copy_n(qkv.row(row) + qkv.cols - kv.num_kv_heads * head_dim + at, head_dim, padded.data());
    if (const Norm& norm = transform.value_norm; !norm.empty())
      kernels.rms_norm(padded.data(), norm.weight.data(), norm.epsilon, head_dim, padded.data());
    const Index slice_bytes = bytes_of(kv.value_type, kQuantBlockSize);
    for (Index slice = 0; slice < padded_dim / kQuantBlockSize; ++slice) {
      std::byte* place = block + kv.values_offset(head) + (slice * kBlockTokens + slot) * slice_bytes;
      kernels.encode(kv.value_type, &padded[slice * kQuantBlockSize], kQuantBlockSize, place);
    }
  };
  context.parallel_for(batch.rows() * kv.num_kv_heads, [&](Index index, int /*thread*/) {
    store_head(index / kv.num_kv_heads, index % kv.num_kv_heads);
  });
}

}  // namespace tarn::cpu
