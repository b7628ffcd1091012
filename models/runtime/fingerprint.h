#pragma once

#include "core/hash/checksum.h"
#include "models/runtime/engine_options.h"
#include "models/runtime/model_runner.h"

namespace tarn {

// Of all that shapes the logits of a list of tokens. It reads every weight.
Checksum fingerprint(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine);

// Of all that shapes the bytes of a KV block besides its tokens, for blocks that are kept on disk.
Checksum kv_identity(const Checkpoint& checkpoint, const RunnerOptions& model, const EngineOptions& engine,
                     const Device& device);

}  // namespace tarn
