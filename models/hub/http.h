#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/basics.h"
#include "core/function_ref.h"

namespace tarn {

struct HttpRequest {
  std::string url;
  std::string bearer_token;  // may be empty; never follows a redirect to another host
  Index first_byte = 0;
};

// The last answer, after any redirects.
struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case

  // Empty if there is none.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// Takes a body in parts, each with its offset in the whole file. The first offset is zero if the server cannot resume.
using BodyReceiver = FunctionRef<void(Index offset, std::string_view bytes)>;

// Only the body of a successful answer is passed on. Throws if there is no complete answer.
HttpResponse http_get(const HttpRequest& request, BodyReceiver on_data);

// For the path of a URL. Slashes stay.
std::string percent_encode(std::string_view path);

}  // namespace tarn
