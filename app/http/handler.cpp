#include "app/http/handler.h"

#include "core/log.h"

namespace tarn::http {
namespace {

// Returns whether the connection is fit to go on.
bool serve_request(Connection& connection, Handler& handler) {
  Request request;
  try {
    connection.read_head(request);
    handler.respond(request, connection);
  } catch (const ClientGone&) {
    throw;
  } catch (const std::exception& exception) {
    const Error error = to_error(exception);
    if (connection.has_responded()) return false;
    connection.send(handler.refusal(request, error));
  }
  return true;
}

}  // namespace

Error to_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr)
    return Error("the server is out of memory", "try again later", ErrorCode::kUnavailable);
  log::warn("a request failed: {:.200}", exception.what());
  return Error("the server failed on this request", "see its log");
}

void serve_connection(Connection& connection, Handler& handler) {
  try {
    while (connection.await_request() && serve_request(connection, handler)) {
    }
    connection.close();
  } catch (const std::exception&) {
    return;  // the client has gone, or not even a refusal could be made
  }
}

}  // namespace tarn::http
