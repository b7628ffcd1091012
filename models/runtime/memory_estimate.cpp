#include "models/runtime/memory_estimate.h"

#include <algorithm>

#include "models/runtime/draft_model.h"
#include "models/runtime/engine.h"

namespace tarn {
namespace {

// A dry run needs a real Batch, so a longer step is counted as several of this size, which never take less.
constexpr Index kMaxDryRunRows = Index{1} << 16;

// A list node and the allocator's records, and for a block also its tokens and a node of the prefix tree.
constexpr Index kHeapBytesPerPart = 384;
constexpr Index kHeapBytesPerBlock = 896;

Index saturating_product(Index a, Index b) { return b > 0 && a > kMaxBytes / b ? kMaxBytes : a * b; }

// Beyond these bounds no machine has the memory, and within them products of the options cannot overflow.
EngineOptions within_bounds(EngineOptions engine) {
  engine.context = std::min(engine.context, Index{1} << 36);
  engine.max_num_batched_tokens = std::min(engine.max_num_batched_tokens, Index{1} << 24);
  engine.max_num_seqs = std::min(engine.max_num_seqs, Index{1} << 24);
  return engine;
}

WeightOptions for_dry_run(WeightOptions options) {
  options.is_dry_run = true;
  return options;
}

Index block_table_entries(const EngineOptions& engine, const Batch& batch) {
  const Index tables = std::min(batch.rows(), engine.max_num_seqs) * (batch.kv.sliding_layers > 0 ? 2 : 1);
  return tables * ceil_div(engine.context, kBlockTokens);
}

}  // namespace

MemoryEstimator::MemoryEstimator(const Checkpoint& checkpoint, const RunnerOptions& options,
                                 const Checkpoint* draft_model)
    : factory_(options.backend),
      backend_(std::make_unique<DryRunBackend>(*factory_)),
      decoder_(checkpoint, for_dry_run(options.weights), *backend_) {
  if (options.mtp) mtp_ = std::make_unique<MtpDecoder>(checkpoint, for_dry_run(options.weights), decoder_, *backend_);
  if (draft_model != nullptr)
    draft_model_ = std::make_unique<MemoryEstimator>(*draft_model, draft_model_options(options));
}

MemoryEstimate MemoryEstimator::estimate(const EngineOptions& engine, bool scoring) const {
  const EngineOptions bounded = within_bounds(engine);
  const Index longest_step = std::max<Index>(bounded.longest_step(), 1);
  const Index rows = std::min(longest_step, kMaxDryRunRows);
  const Index outputs = scoring ? rows : std::min(rows, bounded.max_sampled_rows());
  const Index sampling = scoring ? 0 : sampling_scratch_bytes(decoder_.config().vocab_size);
  Index scratch = step_scratch_bytes(bounded, rows, outputs, sampling);
  // Unless every row is an output, the decoder may copy the outputs aside to finish them alone, which takes more.
  if (!scoring && outputs == rows && rows > 1)
    scratch = std::max(scratch, step_scratch_bytes(bounded, rows, rows - 1, sampling));
  if (mtp_) scratch = std::max(scratch, mtp_scratch_bytes(bounded, rows));
  MemoryEstimate needs = {.weights = backend_->weight_bytes(),
                          .kv = kv_bytes(engine),
                          .scratch = saturating_product(scratch, ceil_div(longest_step, rows)),
                          .graphs = factory_->graph_bytes(graph_capacity(longest_step))};
  if (draft_model_) add_draft_model(bounded, needs);
  return needs;
}

// Every row is an output then, and their hidden states live until the layer has seen them.
Index MemoryEstimator::mtp_scratch_bytes(const EngineOptions& engine, Index rows) const {
  const Batch batch = dry_run_batch(engine.kv_layout(decoder_.config()), rows, rows);
  const Index sampling = factory_->uses_host_memory() ? draft_sampling_scratch_bytes(decoder_.config().vocab_size) : 0;
  return backend_->measure({engine.context, block_table_entries(engine, batch)}, [&] {
    const Floats hidden = decoder_.forward(batch, [](Index /*layer*/) {});
    decoder_.logits(Tensor(hidden).row_range(0, std::min({rows, engine.max_sampled_rows(), kLogitRows})));
    MtpProposer::dry_run(*mtp_, mtp_cache_options(engine), rows);
  }) + sampling;
}

// Its steps lie between the target's, so the two share their scratch. It uses no graphs.
void MemoryEstimator::add_draft_model(const EngineOptions& engine, MemoryEstimate& needs) const {
  const EngineOptions limits = draft_model_limits(engine);
  const Index sampling = draft_sampling_scratch_bytes(decoder_.config().vocab_size);
  needs.weights += draft_model_->backend_->weight_bytes();
  needs.scratch = std::max(needs.scratch, draft_model_->step_scratch_bytes(limits, limits.max_num_batched_tokens,
                                                                           limits.max_num_seqs, sampling));
}

Index MemoryEstimator::kv_bytes(const EngineOptions& engine) const {
  Index own = cache_bytes(decoder_.config(), engine);
  if (mtp_) own += MtpProposer::max_kv_bytes(mtp_->config(), mtp_cache_options(within_bounds(engine)));
  return draft_model_ ? own + draft_model_->kv_bytes(draft_model_limits(engine)) : own;
}

GraphCapacity MemoryEstimator::graph_capacity(Index max_step_rows) const {
  const Index rows = factory_->graph_rows(max_step_rows);
  if (rows == 0) return {};
  // A graph's outputs are padded to all its rows.
  return {rows, step_scratch_bytes({.context = rows}, rows, rows, 0)};
}

// Makes the calls that Engine::step does.
Index MemoryEstimator::step_scratch_bytes(const EngineOptions& engine, Index rows, Index outputs,
                                          Index sampling_bytes) const {
  const Batch batch = dry_run_batch(engine.kv_layout(decoder_.config()), rows, outputs);
  return backend_->measure({engine.context, block_table_entries(engine, batch)}, [&] {
    const Floats hidden = decoder_.forward(batch, [](Index /*layer*/) {});
    const Floats logits = decoder_.logits(Tensor(hidden).row_range(0, std::min(outputs, kLogitRows)));
    if (sampling_bytes > 0 && factory_->uses_host_memory()) backend_->use_scratch(sampling_bytes);
  });
}

Index cache_bytes(const ModelConfig& config, const EngineOptions& engine) {
  const KvLayout layout = engine.kv_layout(config);
  const KvCacheOptions most = within_bounds(engine).cache_options(layout);
  return saturating_product(most.max_blocks, layout.block_bytes()) +
         saturating_product(most.max_sliding_parts, layout.sliding_bytes()) +
         saturating_product(most.max_states, layout.state_bytes);
}

Index bookkeeping_bytes(const ModelConfig& config, const EngineOptions& engine) {
  const KvLayout layout = engine.kv_layout(config);
  const KvCacheOptions most = within_bounds(engine).cache_options(layout);
  const Index parts =
      (layout.sliding_bytes() > 0 ? most.max_sliding_parts : 0) + (layout.state_bytes > 0 ? most.max_states : 0);
  return saturating_product(most.max_blocks, kHeapBytesPerBlock) + saturating_product(parts, kHeapBytesPerPart);
}

}  // namespace tarn
