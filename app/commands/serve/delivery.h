#pragma once

#include "app/api/common/exchange.h"
#include "app/commands/serve/generation.h"

// The two ways for a generation to reach its client. Both throw http::ClientGone as soon as that leaves.
namespace tarn::serve {

// Waits for all of it. Throws if it fails.
std::vector<Completion> gather(Generation& generation, http::Connection& connection);

// The body of a stream that has begun, to its end. A failure becomes its last event.
void stream(Generation& generation, api::Exchange& exchange, http::Connection& connection);

}  // namespace tarn::serve
