#pragma once

#include "app/api/common/exchange.h"

namespace tarn::api {

// OpenAI's /v1/completions.
std::unique_ptr<Exchange> read_completion(const OrderedJson& body, const CallContext& context);

}  // namespace tarn::api
