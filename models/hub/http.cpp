#include "models/hub/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <ctime>
#include <exception>
#include <memory>

#include "core/error.h"
#include "core/os/interruption.h"
#include "core/strings.h"

namespace tarn {
namespace {

constexpr long kConnectSeconds = 20;

// The authorities that may sign a server's certificate. With neither path, libcurl's defaults apply.
struct CaCertificates {
  std::string file;
  std::string folder;
};

// libcurl knows only the paths of the system that it was built on, and a release carries it to others. Nor does it read
// these variables, as the curl command and Python's clients do.
CaCertificates find_ca_certificates() {
  constexpr std::array kSystemFiles = {
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
      "/etc/pki/tls/certs/ca-bundle.crt",                   // their traditional path
      "/etc/ssl/ca-bundle.pem",                             // SUSE
      "/etc/ssl/cert.pem",                                  // OpenSSL's own convention
  };
  const std::string folder = environment("SSL_CERT_DIR");
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const std::string file = environment(variable); !file.empty()) return {file, folder};
  }
  for (const char* file : kSystemFiles) {
    if (access(file, R_OK) == 0) return {file, folder};
  }
  return {"", folder};
}

struct Transfer {
  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // A server may send more than the range that was asked for, but a gap would corrupt the file.
  Index body_offset() const {
    if (status() != 206) return 0;
    const auto range = headers.find("content-range");  // as in "bytes 500-999/1000"
    const std::string_view text = range == headers.end() ? "" : std::string_view(range->second);
    const std::optional<Index> first = number_in<Index>(split(split(text, '-').front(), ' ').back());
    if (!first || *first > request.first_byte) throw cannot_fetch(request.url, "the server sent another part of it");
    return *first;
  }

  static size_t receive_header(char* data, size_t /*one*/, size_t size, void* context) noexcept {
    Transfer& self = *static_cast<Transfer*>(context);
    self.since_last_byte = {};
    auto& headers = self.headers;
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
      self.on_data(self.body_offset() + self.received, {data, size});
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
    self.received += static_cast<Index>(size);
    self.since_last_byte = {};
    return size;
  }

  // libcurl calls this about once a second while nothing arrives, and gives up if it is not zero.
  static int has_stalled(void* context, curl_off_t /*to_receive*/, curl_off_t /*received*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) noexcept {
    const Transfer& self = *static_cast<Transfer*>(context);
    return is_interrupted() || self.since_last_byte.seconds() > self.request.timeout_seconds ? 1 : 0;
  }

  [[noreturn]] void fail(CURLcode result) const {
    constexpr std::array kNotConnected = {CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_RESOLVE_PROXY,
                                          CURLE_COULDNT_CONNECT, CURLE_SSL_CONNECT_ERROR, CURLE_OPERATION_TIMEDOUT};
    constexpr std::array kDropped = {CURLE_PARTIAL_FILE, CURLE_GOT_NOTHING, CURLE_SEND_ERROR,
                                     CURLE_RECV_ERROR,   CURLE_HTTP2,       CURLE_HTTP2_STREAM};
    long tunnel_status = 0;
    curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (tunnel_status >= 400)
      throw Unreachable(cannot_fetch(request.url, fmt::format("the proxy answered with HTTP {}", tunnel_status)));
    if (result == CURLE_ABORTED_BY_CALLBACK) {
      const std::string cause = fmt::format("nothing arrived for {:g} s", request.timeout_seconds);
      long sent = 0;
      curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
      if (sent == 0) throw Unreachable(cannot_fetch(request.url, cause));
      throw TransientError(cannot_fetch(request.url, cause));
    }
    if (result == CURLE_SSL_CACERT_BADFILE) {
      const std::string cause = trusted.file.empty() ? "this system has no CA certificates"
                                                     : fmt::format("cannot read CA certificates from {}", trusted.file);
      throw cannot_fetch(request.url, cause)
          .with_remedy("install the package ca-certificates, or set CURL_CA_BUNDLE to a PEM file of them");
    }
    if (result == CURLE_PEER_FAILED_VERIFICATION) {
      throw cannot_fetch(request.url, "the server's certificate cannot be verified")
          .with_remedy(
              "check the clock, and if a proxy or a private CA signs it, set CURL_CA_BUNDLE to that CA's file");
    }
    const char* cause = curl_easy_strerror(result);
    if (contains(kNotConnected, result)) throw Unreachable(cannot_fetch(request.url, cause));
    if (contains(kDropped, result)) throw TransientError(cannot_fetch(request.url, cause));
    throw cannot_fetch(request.url, cause);
  }

  CURL* curl;
  const HttpRequest& request;
  BodyReceiver on_data;
  CaCertificates trusted = find_ca_certificates();
  std::map<std::string, std::string> headers = {};
  Index received = 0;
  Stopwatch since_last_byte = {};
  std::exception_ptr failure = nullptr;
};

}  // namespace

double HttpResponse::retry_after() const {
  const std::string value = header("retry-after");
  if (const std::optional<double> seconds = number_in<double>(value)) return *seconds > 0 ? std::min(*seconds, 1e7) : 0;
  if (const std::time_t then = curl_getdate(value.c_str(), nullptr); then > 0) {
    const std::time_t now = curl_getdate(header("date").c_str(), nullptr);  // by the same clock, if it says
    return std::max(std::difftime(then, now > 0 ? now : std::time(nullptr)), 0.0);
  }
  // As in `RateLimit: "api";r=0;t=55`. Every answer may have one, so it is the cause only of a 429.
  const std::string limit = header("ratelimit");
  const size_t at = limit.find(";t=");
  if (status != 429 || at == std::string::npos) return 0;
  return static_cast<double>(std::max(std::strtol(limit.c_str() + at + 3, nullptr, 10), 0L));
}

HttpResponse http_get(const HttpRequest& request, BodyReceiver on_data) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) throw std::bad_alloc();
  Transfer transfer = {curl.get(), request, on_data};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "tarn");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::has_stalled);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_HEADERFUNCTION, &Transfer::receive_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
  set(CURLOPT_WRITEDATA, &transfer);
  if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!request.bearer_token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  const CaCertificates& trusted = transfer.trusted;
  if (!trusted.folder.empty()) set(CURLOPT_CAPATH, trusted.folder.c_str());
  if (!trusted.file.empty()) {
    set(CURLOPT_CAINFO, trusted.file.c_str());
  } else if (!trusted.folder.empty()) {
    set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));  // or libcurl would fail for lack of its default file
  }

  const CURLcode result = curl_easy_perform(curl.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result == CURLE_ABORTED_BY_CALLBACK) check_interrupt();
  if (result != CURLE_OK && transfer.status() < 400) transfer.fail(result);  // a refusal needs no body
  return {transfer.status(), std::move(transfer.headers)};
}

Error cannot_fetch(std::string_view url, std::string_view cause) {
  return Error(fmt::format("cannot fetch {}: {}", url, cause), "check the network and run this again, which resumes");
}

std::string percent_encode(std::string_view path) {
  std::string encoded;
  for (const unsigned char c : path) {
    const bool is_plain = (c < 0x80 && std::isalnum(c) != 0) || contains(std::string_view("/-._~"), c);
    encoded += is_plain ? std::string{static_cast<char>(c)} : fmt::format("%{:02X}", c);
  }
  return encoded;
}

std::string percent_decode(std::string_view path) {
  const std::string text(path);
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(curl_easy_unescape(nullptr, text.c_str(), 0, &size), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace tarn
