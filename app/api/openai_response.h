#pragma once

#include <span>

#include "app/api/openai_request.h"
#include "models/service/completion.h"

namespace tarn::openai {

// "stop" or "length".
std::string_view finish_reason(const Completion& completion);

// The `code` of an error object.
std::string_view error_code(ErrorCode code);

// A chat.completion or a text_completion. Its id is made from `key`, and its time from the request's date, so that the
// same request gets the same bytes.
OrderedJson response_body(std::uint64_t key, const ParsedRequest& parsed, Index prompt_tokens,
                          std::span<const Completion> choices, const Tokenizer& tokenizer);

}  // namespace tarn::openai
