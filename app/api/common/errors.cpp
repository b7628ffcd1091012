#include "app/api/common/errors.h"

#include "app/api/common/json_writer.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn::api {
namespace {

struct ErrorKind {
  int status;
  std::string_view code;
};

ErrorKind kind_of(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case kInvalidRequest:
    case kNoChatTemplate:
    case kBadChatTemplate: return {400, "invalid_request"};
    case kInvalidJson: return {400, "invalid_json"};
    case kDuplicateId: return {400, "duplicate_custom_id"};
    case kUnsupportedParameter: return {400, "unsupported_parameter"};
    case kContextLengthExceeded: return {400, "context_length_exceeded"};
    case kUnauthorized: return {401, "invalid_api_key"};
    case kForbidden: return {403, "forbidden"};
    case kAdapterNotFound: return {404, "model_not_found"};
    case kNoSuchRoute: return {404, "unknown_url"};
    case kWrongMethod: return {405, "method_not_allowed"};
    case kRequestTimeout:
    case kReaderTooSlow: return {408, "request_timeout"};
    case kBodyTooLarge: return {413, "request_too_large"};
    case kQueueFull: return {429, "rate_limit_exceeded"};
    case kHeadersTooLarge: return {431, "headers_too_large"};
    case kNonFiniteLogits: return {500, "model_error"};
    case kMemoryLimit: return {503, "memory_limit"};
    case kUnavailable: return {503, "service_unavailable"};
    default: return {500, "server_error"};
  }
}

std::string_view openai_error_type(int status) {
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

std::string_view anthropic_error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 408: return "timeout_error";
    case 413:
    case 431: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

// The field of the body that is at fault, or empty. Other places, such as a line of the chat template, have spaces.
std::string field_at_fault(const Error& error) {
  using enum ErrorCode;
  const std::string place = error.place().substr(0, error.place().find(": "));
  const bool is_in_body = contains(std::array{kInvalidRequest, kUnsupportedParameter, kAdapterNotFound}, error.code());
  return is_in_body && !contains(place, ' ') ? to_valid_utf8(place) : "";
}

}  // namespace

int http_status(ErrorCode code) { return kind_of(code).status; }

std::string_view error_code(ErrorCode code) { return kind_of(code).code; }

OrderedJson error_body(const Error& error, Dialect dialect) {
  const auto [status, code] = kind_of(error.code());
  std::string message = escape_controls(error.what());
  if (dialect == Dialect::kOpenAi) {
    return object_of({{"error", object_of({{"message", message},
                                           {"type", openai_error_type(status)},
                                           {"param", text_or_null(field_at_fault(error))},
                                           {"code", code}})}});
  }
  // Anthropic's errors have no code, so its clients know this one by these words.
  if (error.code() == ErrorCode::kContextLengthExceeded) message.insert(0, "prompt is too long: ");
  return object_of(
      {{"type", "error"}, {"error", object_of({{"type", anthropic_error_type(status)}, {"message", message}})}});
}

}  // namespace tarn::api
