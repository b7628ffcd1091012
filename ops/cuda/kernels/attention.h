#pragma once

#include "ops/cuda/kernels/kv_store.h"

// Paged attention with flash-decoding splits. The KV cache is read in place.
//
// Each cache block gets an online softmax of its own. A split merges its blocks in order, and then the splits are
// merged in order. Merging an empty softmax changes no bit, so a query's result depends neither on the other queries of
// its tile nor on whether the splits run in parallel.
namespace tarn::cuda {
namespace {

constexpr int kQueries = 8;  // that share one pass over the keys and values

// A thread sums one quad of the values for two queries.
constexpr int attention_threads(int quads) { return std::max(quads * kQueries / 2, kKeys); }

// Finite, so that two empty softmaxes can be merged.
constexpr float kLowest = -3e38F;

TARN_INLINE OnlineSoftmax empty_softmax() { return {{}, kLowest, 0}; }

TARN_INLINE OnlineSoftmax merged(OnlineSoftmax a, const OnlineSoftmax& b) {
  const float max_score = fmaxf(a.max_score, b.max_score);
  const float rescale_a = expf(a.max_score - max_score);
  const float rescale_b = expf(b.max_score - max_score);
  TARN_UNROLL
  for (int i = 0; i < 4; ++i) a.sum[i] = fmaf(b.sum[i], rescale_b, a.sum[i] * rescale_a);
  a.total = fmaf(b.total, rescale_b, a.total * rescale_a);
  a.max_score = max_score;
  return a;
}

// Rows of padding get zeros.
TARN_INLINE void write_output(const AttentionJob& job, Index row, int head, int quad, const OnlineSoftmax& softmax) {
  float* out = job.out.row(row) + head * job.cache.head_dim;
  const float total = softmax.total + (job.sinks == nullptr ? 0 : expf(job.sinks[head] - softmax.max_score));
  TARN_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (4 * quad + i < job.cache.head_dim) out[4 * quad + i] = softmax.total == 0 ? 0 : softmax.sum[i] / total;
  }
}

TARN_INLINE OnlineSoftmax& partial_of(const AttentionJob& job, Index row, int head, int split, int quad) {
  return job.partials[((row * job.heads + head) * job.splits + split) * job.cache.quads + quad];
}

// The most tiles that start within one row.
constexpr int tiles_per_row(const AttentionJob& job) {
  return (job.heads / job.cache.num_kv_heads + kQueries - 1) / kQueries;
}

// The queries of one thread block. A run's queries for one KV head are numbered row by row, and cut into tiles. The
// grid gives each row the tiles that start in it, so it does not depend on the runs.
struct QueryTile {
  TARN_INLINE explicit QueryTile(const AttentionJob& job)
      : group(job.heads / job.cache.num_kv_heads), window(job.cache.window) {
    const int index = static_cast<int>(blockIdx.x) / tiles_per_row(job);
    const Row row = job.rows[index];
    blocks = blocks_of(job.cache, row);
    first_row = index - row.index_in_run;
    first_position = row.position - row.index_in_run;
    first = ((row.index_in_run * group + kQueries - 1) / kQueries + static_cast<int>(blockIdx.x) % tiles_per_row(job)) *
            kQueries;
    count = first < (row.index_in_run + 1) * group ? min(kQueries, row.run_rows * group - first) : 0;
  }

  TARN_INLINE int row(int query) const { return first_row + (first + query) / group; }
  TARN_INLINE int head(int query) const { return static_cast<int>(blockIdx.y) * group + (first + query) % group; }
  TARN_INLINE int position(int query) const { return first_position + (first + query) / group; }
  TARN_INLINE int keys() const { return blocks == nullptr ? 0 : position(count - 1) + 1; }
  TARN_INLINE bool sees(int query, int key) const { return key <= position(query) && key > position(query) - window; }

  int group;
  int window;
  std::byte* const* blocks;
  int first_row;
  int first_position;
  int first;
  int count;
};

struct alignas(16) Workspace {
  float weights[kQueries][kKeys];  // scores at first
  float max_scores[kQueries];
  float totals[kQueries];

  // They follow this, and are as long as a padded head.
  TARN_INLINE Quad* queries() { return reinterpret_cast<Quad*>(this + 1); }
  static constexpr size_t bytes(int quads) { return sizeof(Workspace) + sizeof(Quad) * kQueries * quads; }
};

// Scaled, and padded with zeros to a whole tile of whole heads.
TARN_INLINE void fetch_queries(const AttentionJob& job, const QueryTile& tile, Workspace& workspace) {
  const int size = job.cache.head_dim;
  const int padded = 4 * job.cache.quads;
  const float scale = 1 / sqrtf(static_cast<float>(size));
  for (int i = thread_index(); i < kQueries * padded; i += thread_count()) {
    const int query = i / padded;
    const bool is_valid = query < tile.count && i % padded < size;
    workspace.queries()[i / 4].at[i % 4] =
        is_valid ? job.queries.row(tile.row(query))[tile.head(query) * size + i % padded] * scale : 0;
  }
}

// A thread takes one key and four queries.
template <class Keys>
TARN_INLINE void compute_scores(const Keys& keys, int first_key, const QueryTile& tile, Workspace& workspace) {
  for (int item = thread_index(); item / kKeys * 4 < tile.count; item += thread_count()) {
    const int key = item % kKeys;
    const int first = item / kKeys * 4;
    float scores[4] = {};
    const int quads = first_key + key < tile.keys() ? keys.quads : 0;
    TARN_UNROLL_BY(2)  // any more, and registers spill
    for (int quad = 0; quad < quads; ++quad) {
      const Quad k = keys.read(key_slot(key, quad));
      TARN_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Quad q = workspace.queries()[(first + j) * keys.quads + quad];
        TARN_UNROLL
        for (int i = 0; i < 4; ++i) scores[j] = fmaf(q.at[i], k.at[i], scores[j]);
      }
    }
    TARN_UNROLL
    for (int j = 0; j < 4; ++j)
      workspace.weights[first + j][key] = tile.sees(first + j, first_key + key) ? scores[j] : -INFINITY;
  }
}

// A warp takes one query.
TARN_INLINE void exponentiate_scores(const QueryTile& tile, Workspace& workspace) {
  const int lane = thread_index() % kWarp;
  for (int query = thread_index() / kWarp; query < tile.count; query += thread_count() / kWarp) {
    float& low = workspace.weights[query][lane];
    float& high = workspace.weights[query][lane + kWarp];
    const float max_score =
        warp_reduce<kWarp>(fmaxf(fmaxf(low, high), kLowest), [](float a, float b) { return fmaxf(a, b); });
    low = expf(low - max_score);
    high = expf(high - max_score);
    const float total = warp_sum(low + high);
    if (lane == 0) {
      workspace.max_scores[query] = max_score;
      workspace.totals[query] = total;
    }
  }
}

template <class Values>
TARN_INLINE void add_values(const Values& values, int count, int quad, const int (&queries)[2],
                            const Workspace& workspace, OnlineSoftmax (&split)[2]) {
  OnlineSoftmax block[2];
  TARN_UNROLL
  for (int j = 0; j < 2; ++j) block[j] = {{}, workspace.max_scores[queries[j]], workspace.totals[queries[j]]};
  TARN_UNROLL_BY(8)
  for (int key = 0; key < count; ++key) {
    const Quad v = values.read(value_slot(key, quad, values.quads));
    TARN_UNROLL
    for (int i = 0; i < 8; ++i)
      block[i / 4].sum[i % 4] = fmaf(workspace.weights[queries[i / 4]][key], v.at[i % 4], block[i / 4].sum[i % 4]);
  }
  TARN_UNROLL
  for (int j = 0; j < 2; ++j) split[j] = merged(split[j], block[j]);
}

__global__ void __launch_bounds__(attention_threads(kMaxHeadDim / 4)) attend(AttentionJob job) {
  const KvCacheView& cache = job.cache;
  const QueryTile tile(job);
  if (tile.count == 0 || (job.partials != nullptr && static_cast<int>(blockIdx.z) * kKeys >= tile.keys())) return;
  auto& workspace = shared<Workspace>();
  fetch_queries(job, tile, workspace);

  const int quad = thread_index() % cache.quads;
  const int first_query = thread_index() / cache.quads * 2;
  const int queries[2] = {first_query, min(first_query + 1, tile.count - 1)};
  OnlineSoftmax all[2] = {empty_softmax(), empty_softmax()};
  for (int index = static_cast<int>(blockIdx.z); index < kSplits && index * kKeys < tile.keys(); index += job.splits) {
    OnlineSoftmax split[2] = {empty_softmax(), empty_softmax()};
    for (int first_key = index * kKeys; first_key < tile.keys(); first_key += kSplits * kKeys) {
      if (first_key + kKeys - 1 <= tile.position(0) - tile.window) continue;
      std::byte* keys = keys_of(cache, tile.blocks[first_key / kKeys], static_cast<int>(blockIdx.y));
      __syncthreads();
      with_plane(cache.key_type, keys, cache.quads,
                 [&](auto plane) { compute_scores(plane, first_key, tile, workspace); });
      __syncthreads();
      exponentiate_scores(tile, workspace);
      __syncthreads();
      if (first_query >= tile.count) continue;
      with_plane(cache.value_type, keys + cache.key_bytes, cache.quads, [&](auto plane) {
        add_values(plane, min(kKeys, tile.keys() - first_key), quad, queries, workspace, split);
      });
    }
    TARN_UNROLL
    for (int j = 0; j < 2; ++j) all[j] = merged(all[j], split[j]);
  }

  TARN_UNROLL
  for (int j = 0; j < 2; ++j) {
    const int query = first_query + j;
    if (query >= tile.count) break;
    if (job.partials == nullptr) {
      write_output(job, tile.row(query), tile.head(query), quad, all[j]);
    } else {
      partial_of(job, tile.row(query), tile.head(query), static_cast<int>(blockIdx.z), quad) = all[j];
    }
  }
}

// A thread block takes one head of one row, and a thread takes a quad.
__global__ void merge_splits(AttentionJob job) {
  const Row row = job.rows[blockIdx.x];
  const int head = static_cast<int>(blockIdx.y);
  if (thread_index() >= job.cache.quads) return;
  const int splits = row.blocks == nullptr ? 0 : min(row.position / kKeys + 1, kSplits);
  OnlineSoftmax all = empty_softmax();
  TARN_UNROLL_BY(4)
  for (int split = 0; split < splits; ++split)
    all = merged(all, partial_of(job, blockIdx.x, head, split, thread_index()));
  write_output(job, blockIdx.x, head, thread_index(), all);
}

}  // namespace
}  // namespace tarn::cuda
