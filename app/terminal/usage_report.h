#pragma once

#include "app/terminal/streams.h"
#include "models/service/service.h"

// An allocator's counts, for programs and for people.
namespace tarn {

// The totals, and under each pool's name its own.
OrderedJson usage_json(const Memory& memory);

// The GPU and its graphs. Empty on the CPU.
OrderedJson device_json(const ModelRunner& runner);

void log_usage(const Service& service);

}  // namespace tarn
