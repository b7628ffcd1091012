#pragma once

#include "app/terminal/streams.h"
#include "models/runtime/model_runner.h"

// An allocator's counts, for programs and for people.
namespace tarn {

// The totals, and under each pool's name its own.
JsonOutput usage_json(const Memory& memory);

// The GPU and its graphs. Empty on the CPU.
JsonOutput device_json(const ModelRunner& model);

void log_usage(const ModelRunner& model, Index kv_bytes);

}  // namespace tarn
