#include "models/runtime/draft_model.h"

#include "models/runtime/speculative/draft_model_proposer.h"

namespace tarn {
namespace {

// A draft model computes a prompt in chunks of this size, one before each step, so that the answer never stalls.
constexpr Index kDraftModelChunk = 128;

}  // namespace

RunnerOptions draft_model_options(const RunnerOptions& target) {
  return {target.backend, {.preset = target.weights.preset, .context = target.weights.context}};
}

// A small model is less efficient.
double guess_draft_cost(const Checkpoint& draft, const Checkpoint& target) {
  return 1.5 * static_cast<double>(draft.parameters()) / static_cast<double>(target.parameters());
}

EngineOptions draft_model_limits(const EngineOptions& engine) {
  EngineOptions limits = engine;
  limits.max_num_batched_tokens = std::clamp(engine.max_num_batched_tokens, kMaxSpeculativeRows, kDraftModelChunk);
  limits.max_num_seqs = std::min(engine.max_num_seqs, kMaxSpeculativeRows / 2);  // each needs a row for a draft token
  limits.drafts = false;
  return limits;
}

std::unique_ptr<Proposer> make_draft_model_proposer(const ModelRunner& model, const EngineOptions& engine,
                                                    double cost) {
  const EngineOptions limits = draft_model_limits(engine);
  const KvLayout layout = limits.kv_layout(model.config());
  const Index max_sequences = limits.max_long_seqs(layout);
  const DraftModelOptions options = {layout, limits.cache_options(layout), limits.max_num_batched_tokens, max_sequences,
                                     cost};
  return std::make_unique<DraftModelProposer>(model.decoder(), options, model.memory());
}

MtpCacheOptions mtp_cache_options(const EngineOptions& engine) {
  return {engine.key_type, engine.value_type, engine.max_blocks(), engine.max_num_seqs};
}

std::unique_ptr<Proposer> make_mtp_proposer(const ModelRunner& model, const EngineOptions& engine) {
  return std::make_unique<MtpProposer>(*model.mtp(), mtp_cache_options(engine), model.memory());
}

}  // namespace tarn
