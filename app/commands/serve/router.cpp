#include "app/commands/serve/router.h"

#include <random>

#include "app/commands/serve/delivery.h"
#include "core/log.h"
#include "core/strings.h"

namespace tarn::serve {
namespace {

// They parse bodies, render templates, tokenize and compile grammars, which can take many times a body's size. Large
// bodies take turns on one of their own, so that they neither add up nor hold up the small ones.
constexpr int kSmallBodyWorkers = 3;

constexpr size_t kMaxUnknownFields = 128;

constexpr std::string_view kHealthPath = "/health";
constexpr std::string_view kMetricsPath = "/metrics";
constexpr std::string_view kModelsPath = "/v1/models";
constexpr std::string_view kModelPrefix = "/v1/models/";

bool is_for_get(std::string_view path) {
  return path == kHealthPath || path == kMetricsPath || path == kModelsPath || path.starts_with(kModelPrefix);
}

api::Dialect dialect_of(const http::Request& request) {
  if (const api::Route* route = api::find_route(request.path)) return route->dialect;
  return request.header("anthropic-version").empty() ? api::Dialect::kOpenAi : api::Dialect::kAnthropic;
}

http::Response json_response(const OrderedJson& body, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, json_line(body)};
}

// nginx would otherwise hold the events back.
http::Response event_stream() {
  return {200, {{"Content-Type", "text/event-stream"}, {"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
}

void check_path_and_method(const http::Request& request) {
  if (api::find_route(request.path) == nullptr && !is_for_get(request.path)) {
    throw Error(fmt::format("there is no route '{:.80}'", request.path),
                fmt::format("use {}, {}, {} or {}", list_names(api::all_routes(), &api::Route::path), kModelsPath,
                            kHealthPath, kMetricsPath),
                ErrorCode::kNoSuchRoute);
  }
  const bool reads = is_for_get(request.path);
  if (reads ? request.method == "GET" || request.method == "HEAD" : request.method == "POST") return;
  throw Error(fmt::format("this route does not take {:.20}", request.method), reads ? "use GET" : "use POST",
              ErrorCode::kWrongMethod);
}

OrderedJson parse_body(const http::Request& request) {
  if (const std::string_view coding = request.header("content-encoding"); !coding.empty() && coding != "identity")
    throw Error(fmt::format("the body is encoded with {:.20}", coding), "send it uncompressed");
  OrderedJson body = with_default_code(
      ErrorCode::kInvalidJson, [&] { return at_place("the body", [&] { return parse_user_json(request.body); }); });
  if (!body.is_object()) throw Error("the body is not a JSON object", "put its fields in braces");
  return body;
}

}  // namespace

Router::Router(const Model& model, Service& service, Metrics& metrics, RouterOptions options)
    : model_(model),
      service_(service),
      metrics_(metrics),
      options_(std::move(options)),
      admission_(service.engine_options().max_num_seqs + options_.max_queue),
      small_body_workers_(kSmallBodyWorkers),
      large_body_worker_(1) {}

void Router::respond(http::Request& request, http::Connection& connection) {
  options_.access.check_host_and_origin(request);
  // A browser's preflight has no key, and nor has a load balancer.
  if (request.method == "OPTIONS") return connection.send(finished(request, {204}));
  if (request.path != kHealthPath) options_.access.check_key(request);
  check_path_and_method(request);
  connection.read_body(request);
  const api::Route* route = api::find_route(request.path);
  if (route == nullptr) return connection.send(finished(request, get(request)));
  try {
    post(*route, request, connection);
  } catch (const http::ClientGone&) {
    metrics_.count_cancellation();
    throw;
  }
}

http::Response Router::refusal(const http::Request& request, const Error& error) {
  http::Response response = json_response(api::error_body(error, dialect_of(request)), api::http_status(error.code()));
  switch (error.code()) {
    case ErrorCode::kQueueFull:
    case ErrorCode::kUnavailable: response.headers.emplace_back("Retry-After", "1"); break;
    case ErrorCode::kUnauthorized: response.headers.emplace_back("WWW-Authenticate", "Bearer"); break;
    case ErrorCode::kWrongMethod:
      response.headers.emplace_back("Allow", is_for_get(request.path) ? "GET, HEAD" : "POST");
      break;
    default: break;
  }
  return finished(request, std::move(response));
}

http::Response Router::get(const http::Request& request) {
  if (request.path == kHealthPath) return json_response({{"status", "ok"}});
  if (request.path == kMetricsPath) return {200, {{"Content-Type", "text/plain; version=0.0.4"}}, metrics_.text()};
  if (request.path == kModelsPath) return json_response(api::list_models(new_context(), dialect_of(request)));
  const std::string id = request.path.substr(kModelPrefix.size());
  return json_response(api::describe_model(id, new_context(), dialect_of(request)));
}

void Router::post(const api::Route& route, http::Request& request, http::Connection& connection) {
  if (options_.logs_requests) log::info("{} {}", request.path, request.body);
  if (!route.generates) {
    http::Response response = json_response(read_call(route, request, connection)->whole({}));
    return connection.send(finished(request, std::move(response)));
  }
  Generation generation(admission_, metrics_);
  const std::unique_ptr<api::Exchange> exchange = read_call(route, request, connection);
  generation.submit(exchange->take_requests(), service_, connection);
  if (exchange->is_streamed()) {
    connection.begin_stream(finished(request, event_stream()));
    return stream(generation, *exchange, connection);
  }
  // Only the text outlives this statement, for a client that may be slow to read it.
  http::Response response = json_response(exchange->whole(gather(generation, connection)));
  connection.send(finished(request, std::move(response)));
}

std::unique_ptr<api::Exchange> Router::read_call(const api::Route& route, http::Request& request,
                                                 http::Connection& connection) {
  std::unique_ptr<api::Exchange> exchange;
  (std::ssize(request.body) > http::kSmallBodyBytes ? large_body_worker_ : small_body_workers_).run([&] {
    connection.wait(http::Clock::now());  // throws if it is no longer wanted
    with_default_code(ErrorCode::kInvalidRequest, [&] { exchange = route.read(parse_body(request), new_context()); });
  });
  connection.free_body(request);
  return exchange;
}

api::CallContext Router::new_context() {
  std::random_device random;
  return {.model = model_,
          .defaults = options_.defaults,
          .model_name = options_.model_name,
          .context_size = service_.engine_options().context,
          .key = std::uniform_int_distribution<std::uint64_t>()(random),
          .created = std::time(nullptr),
          .on_unknown_field = [this](std::string_view field) { warn_of_unknown(field); }};
}

void Router::warn_of_unknown(std::string_view field) {
  const std::string name = fmt::format("{:.80}", field);
  if (const std::scoped_lock lock(mutex_);
      unknown_fields_.size() == kMaxUnknownFields || !unknown_fields_.insert(name).second)
    return;
  log::warn("ignoring '{}' in requests, which tarn does not know", name);
}

http::Response Router::finished(const http::Request& request, http::Response response) {
  std::ranges::move(options_.access.cors_headers(request), std::back_inserter(response.headers));
  metrics_.count_response(response.status);
  log::debug("{:.20} {:.80}: {}", request.method, request.path, response.status);
  return response;
}

}  // namespace tarn::serve
