#pragma once

#include "app/api/common/exchange.h"

namespace tarn::api {

// OpenAI's /v1/responses, with nothing stored.
std::unique_ptr<Exchange> read_response(const OrderedJson& body, const CallContext& context);

}  // namespace tarn::api
