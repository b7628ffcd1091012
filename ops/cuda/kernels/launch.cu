// Each kernel's grid.

#include "ops/cuda/kernels/attention.h"
#include "ops/cuda/kernels/delta_net.h"
#include "ops/cuda/kernels/matmul.h"
#include "ops/cuda/kernels/moe.h"
#include "ops/cuda/kernels/short_conv.h"

namespace tarn::cuda {
namespace {

template <DType kType, int kTokens>
void launch_gemv(Queue queue, const MatmulJob& job) {
  run(queue, gemv<kType, kTokens>, job, {ceil_div(job.out.rows, kTokens), ceil_div(job.weights.rows, kPanel)},
      round_up(part_count(job.weights.cols) * kPanel, kWarp), sizeof(PartSums<kTokens>));
}

}  // namespace

void launch(Queue queue, const EmbedJob& job) {
  with_type(job.table.type, [&](auto type) { run(queue, embed<decltype(type)::value>, job, {job.out.rows}, 128); });
}

void launch(Queue queue, const GatherJob& job) { run(queue, gather, job, {job.out.rows}, kRowThreads); }

void launch(Queue queue, const NormJob& job) { run(queue, rms_norm, job, {job.x.rows}, kRowThreads, sizeof(WarpSums)); }

void launch(Queue queue, const ElementwiseJob& job) {
  run(queue, elementwise, job, {ceil_div(job.x.rows * job.x.cols, kRowThreads)}, kRowThreads);
}

void launch(Queue queue, const QuantizeJob& job) {
  run(queue, quantize, job, {ceil_div(job.x.rows * (job.x.cols / QuantizedBlock::kValues), 64)}, 64);
}

void launch(Queue queue, const MatmulJob& job) {
  with_type(job.weights.type, [&](auto type) {
    constexpr DType kType = decltype(type)::value;
    if (job.x.rows == 1 || job.routing.choices != nullptr) return launch_gemv<kType, 1>(queue, job);
    if (job.x.rows <= kMaxGemvTokens) return launch_gemv<kType, 4>(queue, job);
    run(queue, gemm<kType>, job, {ceil_div(job.x.rows, kTile), ceil_div(job.weights.rows, kTile)}, kMatmulThreads,
        sizeof(Slice<kType>));
  });
}

void launch(Queue queue, const TopKRoutingJob& job) { run(queue, top_k_routing, job, {job.logits.rows}, kWarp); }

void launch(Queue queue, const MoeSumJob& job) { run(queue, moe_sum, job, {job.sum.rows}, kRowThreads); }

void launch(Queue queue, const RopeTableJob& job) {
  run(queue, rope_table, job, {job.out.rows}, round_up(job.out.cols / 2, kWarp));
}

void launch(Queue queue, const RopeAndCacheJob& job) {
  const int stored_heads = job.qkv.cols == job.queries.cols ? 0 : 2 * job.cache.num_kv_heads;
  run(queue, rope_and_cache_kv, job, {job.qkv.rows, job.heads + stored_heads}, kWarp);
}

void launch(Queue queue, const ScaleQueriesJob& job) {
  run(queue, scale_queries, job, {job.queries.rows}, kRowThreads);
}

void launch(Queue queue, const AttentionJob& job) {
  const int quads = job.cache.quads;
  run(queue, attend, job, {job.out.rows * tiles_per_row(job), job.cache.num_kv_heads, job.splits},
      attention_threads(quads), Workspace::bytes(quads));
  if (job.partials != nullptr) run(queue, merge_splits, job, {job.out.rows, job.heads}, round_up(quads, kWarp));
}

void launch(Queue queue, const DeltaRuleJob& job) {
  const DeltaShape& s = job.shape;
  run(queue, prepare_delta_heads, job, {job.out.rows, 2 * s.num_key_heads + s.num_value_heads}, kWarp);
  run(queue, gated_delta_rule, job, {job.out.rows, s.state_tiles()}, kWarp,
      s.key_head_dim * kStateTileCols * sizeof(float));
}

void launch(Queue queue, const ShortConvJob& job) {
  run(queue, gated_short_conv, job, {ceil_div(job.out.rows * job.shape.channels, kRowThreads)}, kRowThreads);
}

}  // namespace tarn::cuda
