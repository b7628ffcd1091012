#pragma once

#include "app/api/common/exchange.h"

// /tokenize and /detokenize, as llama.cpp's server has them.
namespace tarn::api {

std::unique_ptr<Exchange> read_tokenize(const OrderedJson& body, const CallContext& context);
std::unique_ptr<Exchange> read_detokenize(const OrderedJson& body, const CallContext& context);

}  // namespace tarn::api
