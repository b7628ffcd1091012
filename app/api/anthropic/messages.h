#pragma once

#include "app/api/common/exchange.h"

// Anthropic's /v1/messages and /v1/messages/count_tokens.
namespace tarn::api {

std::unique_ptr<Exchange> read_message(const OrderedJson& body, const CallContext& context);
std::unique_ptr<Exchange> read_token_count(const OrderedJson& body, const CallContext& context);

}  // namespace tarn::api
