#pragma once

#include "app/api/common/field.h"

namespace tarn::api {

// The body of Anthropic's /v1/messages.
Request read_messages_request(const Field& body, const CallContext& context);

}  // namespace tarn::api
