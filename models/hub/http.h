#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/basics.h"
#include "core/function_ref.h"
#include "models/hub/retry.h"

namespace tarn {

struct HttpRequest {
  std::string url;
  std::string bearer_token;  // may be empty; never follows a redirect to another host
  Index first_byte = 0;
  double timeout_seconds = 0;  // the longest wait for the next byte
};

// The last answer, after any redirects.
struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case

  // Empty if there is none.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }

  // If not, a connection that drops looks like the end of the body.
  bool marks_its_end() const { return headers.contains("content-length") || headers.contains("transfer-encoding"); }

  // The seconds that Retry-After, or else RateLimit, asks a client to wait. Zero if neither does.
  double retry_after() const;
};

// No connection could be made, as when the machine is offline.
class Unreachable : public TransientError {
 public:
  using TransientError::TransientError;
};

// Takes a body in parts, each with its offset in the whole file. The first offset is zero if the server cannot resume.
using BodyReceiver = FunctionRef<void(Index offset, std::string_view bytes)>;

// Only the body of a successful answer is passed on. Throws if there is no complete answer: a
// TransientError, if the network is to blame.
HttpResponse http_get(const HttpRequest& request, BodyReceiver on_data);

Error cannot_fetch(std::string_view url, std::string_view cause);

// For the path of a URL. Slashes stay.
std::string percent_encode(std::string_view path);
std::string percent_decode(std::string_view path);

}  // namespace tarn
