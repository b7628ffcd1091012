#pragma once

#include "app/commands/ab/sample/workload.h"

namespace tarn::ab {

inline constexpr Index kDefaultTrafficRequests = 24;

// What a server might see: busy periods with idle gaps between them. Each period has a burst, short and long prompts
// that share a system prompt, a follow-up to an earlier request, and cancellations. The seed sets their order, sizes
// and tokens. Prompts are excerpts of `text`, or random tokens if that is empty.
std::vector<Workload::Item> make_traffic(const WorkloadOptions& options, std::span<const Token> text, Index vocab_size);

}  // namespace tarn::ab
