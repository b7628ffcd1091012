#pragma once

#include "models/runtime/engine_options.h"
#include "models/runtime/model_runner.h"
#include "models/runtime/speculative/mtp_proposer.h"

// How a draft model or an MTP layer runs beside an engine.
namespace tarn {

// The target's options, but with all the weights resident, since they are read for every draft token.
RunnerOptions draft_model_options(const RunnerOptions& target);

// A first guess at its time for a token, as a share of the target's.
double guess_draft_cost(const Checkpoint& draft, const Checkpoint& target);

// The sizes of its steps and of its KV cache, given the engine's.
EngineOptions draft_model_limits(const EngineOptions& engine);

// The model must outlive the proposer.
std::unique_ptr<Proposer> make_draft_model_proposer(const ModelRunner& model, const EngineOptions& engine, double cost);

MtpCacheOptions mtp_cache_options(const EngineOptions& engine);

// The model must have its MTP layer loaded, and outlive the proposer.
std::unique_ptr<Proposer> make_mtp_proposer(const ModelRunner& model, const EngineOptions& engine);

}  // namespace tarn
