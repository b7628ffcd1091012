#pragma once

#include <optional>

#include "app/http/message.h"

namespace tarn::http {

// Who may use a server. Each check throws an Error.
struct AccessPolicy {
  // A web page can reach a server on loopback, by its own Origin or, through DNS rebinding, under its own Host.
  void check_host_and_origin(const Request& request) const;
  // It may come as a bearer token, or in x-api-key.
  void check_key(const Request& request) const;

  // What lets a page of an allowed origin read the response. Empty for any other request.
  Headers cors_headers(const Request& request) const;

  std::optional<std::string> key;
  bool checks_host = true;
  // Beside those on loopback. In lower case; "*" is any.
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
};

}  // namespace tarn::http
