#pragma once

#include "app/api/common/exchange.h"

namespace tarn::api {

// OpenAI's /v1/chat/completions.
std::unique_ptr<Exchange> read_chat_completion(const OrderedJson& body, const CallContext& context);

}  // namespace tarn::api
