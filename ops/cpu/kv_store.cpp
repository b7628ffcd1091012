#include "ops/cpu/kv_store.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tarn::cpu {
namespace {

// With fewer tokens and KV heads than this, each query head is a task of its own.
constexpr Index kFewStoreTasks = 8;

class KvStore {
 public:
  KvStore(const Kernels& kernels, Tensor qkv, const HeadTransform& transform, const Batch& batch, Index layer,
          Tensor queries)
      : kernels_(kernels),
        qkv_(qkv),
        transform_(transform),
        smoothing_(transform.key_transform),
        batch_(batch),
        kv_(batch.kv.of(layer)),
        queries_(queries) {}

  Index group() const { return queries_.cols / kv_.head_dim / kv_.num_kv_heads; }

  void write_query(Index row, Index kv_head, Index index_in_group) const {
    const Index col = (kv_head * group() + index_in_group) * kv_.head_dim;
    float* query = queries_.row(row) + col;
    norm_and_rope(row, qkv_.row(row) + col, transform_.query_norm, query);
    if (smoothing_.applies_to(kv_))
      kernels_.smooth_head(nullptr, smoothing_.query_factors.data() + kv_head * kv_.head_dim, kv_.head_dim, query);
  }

  void write_key_and_value(Index row, Index kv_head) const {
    if (qkv_.cols == queries_.cols) return;
    const Index head_dim = kv_.head_dim;
    const Index at = kv_head * head_dim;
    Head key;
    norm_and_rope(row, qkv_.row(row) + queries_.cols + at, transform_.key_norm, key.data());
    if (smoothing_.applies_to(kv_))
      kernels_.smooth_head(smoothing_.shift.data() + at, smoothing_.key_factors.data() + at, head_dim, key.data());
    Head value;
    std::copy_n(qkv_.row(row) + qkv_.cols - kv_.num_kv_heads * head_dim + at, head_dim, value.data());
    if (const Norm& norm = transform_.value_norm; !norm.empty())
      kernels_.rms_norm(value.data(), norm.weight.data(), norm.epsilon, head_dim, value.data());
    pad_and_rotate(kv_.key_type, key);
    pad_and_rotate(kv_.value_type, value);

    // A weight of zero would not hide a NaN in a value from earlier tokens. One in a key is masked with its score, and
    // still reaches every query that sees it.
    if (!is_finite(value)) {
      value.fill(0);
      key[0] = NAN;
    }
    std::byte* block = batch_.run_of(row).blocks_of(kv_)[batch_.positions[row] / kBlockTokens];
    store_key(key, batch_.positions[row] % kBlockTokens, block + kv_.keys_offset(kv_head));
    store_value(value, batch_.positions[row] % kBlockTokens, block + kv_.values_offset(kv_head));
  }

 private:
  using Head = std::array<float, kMaxHeadDim>;

  void norm_and_rope(Index row, const float* x, const Norm& norm, float* out) const {
    if (!norm.empty()) {
      kernels_.rms_norm(x, norm.weight.data(), norm.epsilon, kv_.head_dim, out);
      x = out;
    }
    const Index rotary_dim = transform_.cos_sin.cols;
    kernels_.rope(x, transform_.cos_sin.row(row), rotary_dim, out);
    if (x != out) std::copy(x + rotary_dim, x + kv_.head_dim, out + rotary_dim);
  }

  void pad_and_rotate(DType type, Head& head) const {
    std::fill(head.data() + kv_.head_dim, head.data() + kv_.padded_head_dim(), 0.0F);
    if (is_quantized(type)) kernels_.hadamard(kv_.padded_head_dim(), head.data());
  }

  // Counts rather than stopping early, so that the loop is vectorized.
  bool is_finite(const Head& head) const {
    int others = 0;
    for (Index i = 0; i < kv_.padded_head_dim(); ++i) others += std::isfinite(head[i]) ? 0 : 1;
    return others == 0;
  }

  void store_key(const Head& key, Index slot, std::byte* keys) const {
    const Index dim = kv_.padded_head_dim();
    if (is_quantized(kv_.key_type)) return kernels_.store_quantized_key(kv_.key_type, key.data(), dim, slot, keys);
    std::array<std::byte, sizeof key> encoded;
    kernels_.encode(kv_.key_type, key.data(), dim, encoded.data());
    pack_row(kv_.key_type, encoded.data(), dim, keys, slot);
  }

  void store_value(const Head& value, Index slot, std::byte* values) const {
    const Index dim = kv_.padded_head_dim();
    if (is_quantized(kv_.value_type))
      return kernels_.store_quantized_value(kv_.value_type, value.data(), dim, slot, values);
    const Index slice_bytes = bytes_of(kv_.value_type, kQuantBlockSize);
    for (Index slice = 0; slice < dim / kQuantBlockSize; ++slice) {
      kernels_.encode(kv_.value_type, &value[slice * kQuantBlockSize], kQuantBlockSize,
                      values + (slice * kBlockTokens + slot) * slice_bytes);
    }
  }

  const Kernels& kernels_;
  Tensor qkv_;
  const HeadTransform& transform_;
  const KeyTransform& smoothing_;
  const Batch& batch_;
  LayerLayout kv_;
  Tensor queries_;
};

}  // namespace

void rope_and_cache_kv(const Context& context, Tensor qkv, const HeadTransform& transform, const Batch& batch,
                       Index layer, Tensor queries) {
  const KvStore store(context.kernels, qkv, transform, batch, layer, queries);
  const Index kv_heads = batch.kv.of(layer).num_kv_heads;
  const Index parts = store.group() + 1;  // of one token and KV head
  const Index task_parts = batch.rows() * kv_heads < kFewStoreTasks ? 1 : parts;
  context.parallel_for(batch.rows() * kv_heads * parts / task_parts, [&](Index task, int /*thread*/) {
    const Index first = task * task_parts;
    const Index row = first / parts / kv_heads;
    const Index kv_head = first / parts % kv_heads;
    for (Index part = first % parts, end = part + task_parts; part < end; ++part)
      part == 0 ? store.write_key_and_value(row, kv_head) : store.write_query(row, kv_head, part - 1);
  });
}

}  // namespace tarn::cpu
