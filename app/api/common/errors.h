#pragma once

#include "core/error.h"
#include "core/ordered_json.h"

namespace tarn::api {

// Whose form the errors and the list of models take.
enum class Dialect { kOpenAi, kAnthropic };

int http_status(ErrorCode code);

// The `code` of OpenAI's error object.
std::string_view error_code(ErrorCode code);

OrderedJson error_body(const Error& error, Dialect dialect);

}  // namespace tarn::api
