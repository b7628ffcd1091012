#pragma once

#include "app/commands/bench/test.h"
#include "core/ordered_json.h"

namespace tarn::bench {

// Runs a test, and gives its entry in the JSON.
OrderedJson measure(const ModelRunner& runner, const EngineOptions& limits, const Test& test, bool profiles);

// The same as text: a row of the table, and under it the profile, if there is one.
void write_result(const OrderedJson& result, bool with_heading);

}  // namespace tarn::bench
