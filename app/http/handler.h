#pragma once

#include "app/http/connection.h"

namespace tarn::http {

// What answers a server's requests. Any number of threads use it at once.
class Handler {
 public:
  virtual ~Handler() = default;

  // The request's head has been read. An Error that it throws before responding goes to refusal().
  virtual void respond(Request& request, Connection& connection) = 0;
  virtual Response refusal(const Request& request, const Error& error) = 0;
};

// The error to give a client for any exception. One that is no Error is a fault of the server's, and is logged.
Error to_error(const std::exception& exception);

// Answers one request after another, until the connection ends. It throws nothing.
void serve_connection(Connection& connection, Handler& handler);

}  // namespace tarn::http
