#include "models/hub/http.h"

#include <curl/curl.h>

#include <cctype>
#include <exception>
#include <memory>

#include "core/error.h"
#include "core/strings.h"

namespace tarn {
namespace {

struct Transfer {
  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t receive_header(char* data, size_t /*one*/, size_t size, void* context) noexcept {
    auto& headers = static_cast<Transfer*>(context)->headers;
    std::string_view line(data, size);
    if (line.starts_with("HTTP/")) headers.clear();  // those were a redirect's, or a proxy's
    line = trim_right(line);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string& value = headers[ascii_lower(line.substr(0, colon))];
      if (!value.empty()) value += ", ";
      value += line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
    }
    return size;
  }

  // Exceptions cannot pass through libcurl.
  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) noexcept {
    Transfer& self = *static_cast<Transfer*>(context);
    if (self.status() / 100 != 2) return size;
    try {
      self.on_data((self.status() == 206 ? self.first_byte : 0) + self.received, {data, size});
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
    self.received += static_cast<Index>(size);
    return size;
  }

  CURL* curl;
  Index first_byte;
  BodyReceiver on_data;
  std::map<std::string, std::string> headers = {};
  Index received = 0;
  std::exception_ptr failure = nullptr;
};

}  // namespace

HttpResponse http_get(const HttpRequest& request, BodyReceiver on_data) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) throw std::bad_alloc();
  Transfer transfer = {curl.get(), request.first_byte, on_data};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "tarn");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 20L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);  // give up after a minute without a byte
  set(CURLOPT_LOW_SPEED_TIME, 60L);
  set(CURLOPT_HEADERFUNCTION, &Transfer::receive_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
  set(CURLOPT_WRITEDATA, &transfer);
  if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!request.bearer_token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  // The curl command and Python's clients obey these, but the library does not.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const std::string bundle = environment(variable); !bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
  }

  const CURLcode result = curl_easy_perform(curl.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK) {
    throw Error(fmt::format("cannot fetch {}: {}", request.url, curl_easy_strerror(result)),
                "check the network and run this again, which resumes");
  }
  return {transfer.status(), std::move(transfer.headers)};
}

std::string percent_encode(std::string_view path) {
  std::string encoded;
  for (const unsigned char c : path) {
    const bool is_plain = (c < 0x80 && std::isalnum(c) != 0) || contains(std::string_view("/-._~"), c);
    encoded += is_plain ? std::string{static_cast<char>(c)} : fmt::format("%{:02X}", c);
  }
  return encoded;
}

}  // namespace tarn
