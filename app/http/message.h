#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// An HTTP/1.1 server on Boost.Beast, with a thread for each connection. It knows nothing of models.
namespace tarn::http {

struct Request {
  // Empty if there is none of this name, which is in lower case.
  std::string_view header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }

  std::string method;
  std::string path;  // decoded, and without the query
  std::map<std::string, std::string> headers;
  std::string body;
};

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Response {
  int status = 200;
  Headers headers = {};
  std::string body = {};
};

}  // namespace tarn::http
