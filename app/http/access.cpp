#include "app/http/access.h"

#include <openssl/crypto.h>

#include "app/http/listener.h"
#include "core/error.h"
#include "core/hash/digest.h"
#include "core/strings.h"

namespace tarn::http {
namespace {

// Of "host:port" or "[address]:port". Anything else is returned whole, and so matches no name.
std::string host_in(std::string_view authority) {
  const size_t colon = authority.rfind(':');
  if (colon != std::string_view::npos && number_in<std::uint16_t>(authority.substr(colon + 1)))
    authority = authority.substr(0, colon);
  if (authority.starts_with('[') && authority.ends_with(']')) authority = authority.substr(1, authority.size() - 2);
  return ascii_lower(authority);
}

bool is_listed(const std::vector<std::string>& list, const std::string& name) {
  return contains(list, name) || contains(list, "*");
}

bool allows_origin(const AccessPolicy& policy, std::string_view origin) {
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (origin.starts_with(scheme) && is_loopback_name(host_in(origin.substr(scheme.size())))) return true;
  }
  return is_listed(policy.origins, ascii_lower(origin));
}

// Digests have one length, so the time tells nothing of the key's either.
bool is_same_secret(std::string_view a, std::string_view b) {
  const std::string first = Digest().add(a).hex();
  const std::string second = Digest().add(b).hex();
  return CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

}  // namespace

void AccessPolicy::check_host_and_origin(const Request& request) const {
  // A browser always sends one.
  const std::string host = host_in(request.header("host"));
  if (checks_host && !host.empty() && !is_loopback_name(host) && !is_listed(hosts, host)) {
    throw Error(fmt::format("the host '{:.80}' is not this server's name", host),
                "use localhost, or start the server with --allow-host", ErrorCode::kForbidden);
  }
  if (const std::string_view origin = request.header("origin"); !origin.empty() && !allows_origin(*this, origin)) {
    throw Error(fmt::format("pages from '{:.80}' may not use this server", origin), "start it with --allow-origin",
                ErrorCode::kForbidden);
  }
}

void AccessPolicy::check_key(const Request& request) const {
  if (!key) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = request.header("authorization");
  const bool is_bearer = ascii_lower(authorization.substr(0, kScheme.size())) == kScheme;
  const bool has_token = is_same_secret(is_bearer ? trim(authorization.substr(kScheme.size())) : "", *key);
  const bool has_header = is_same_secret(request.header("x-api-key"), *key);
  if (has_token || has_header) return;
  throw Error("the API key is missing or wrong", "send the server's as a bearer token or in x-api-key",
              ErrorCode::kUnauthorized);
}

Headers AccessPolicy::cors_headers(const Request& request) const {
  const std::string_view origin = request.header("origin");
  if (origin.empty() || !allows_origin(*this, origin)) return {};
  Headers headers = {{"Access-Control-Allow-Origin", std::string(origin)}, {"Vary", "Origin"}};
  if (request.method == "OPTIONS") {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
    headers.emplace_back("Access-Control-Allow-Headers", request.header("access-control-request-headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  } else {
    headers.emplace_back("Access-Control-Expose-Headers", "Retry-After");
  }
  return headers;
}

}  // namespace tarn::http
