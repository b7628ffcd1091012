#pragma once

#include <set>

#include "app/api/routes.h"
#include "app/commands/serve/admission.h"
#include "app/commands/serve/metrics.h"
#include "app/http/access.h"
#include "app/http/handler.h"
#include "app/http/worker_pool.h"

namespace tarn::serve {

struct RouterOptions {
  std::string model_name;
  api::RequestDefaults defaults;
  http::AccessPolicy access = {};
  Index max_queue = 0;  // in sequences, beside those that run
  bool logs_requests = false;
};

// Checks each HTTP request, and takes it through its API to the service and back.
class Router final : public http::Handler {
 public:
  Router(const Model& model, Service& service, Metrics& metrics, RouterOptions options);

  void respond(http::Request& request, http::Connection& connection) override;
  http::Response refusal(const http::Request& request, const Error& error) override;

 private:
  http::Response get(const http::Request& request);
  void post(const api::Route& route, http::Request& request, http::Connection& connection);
  std::unique_ptr<api::Exchange> read_call(const api::Route& route, http::Request& request,
                                           http::Connection& connection);
  api::CallContext new_context();
  void warn_of_unknown(std::string_view field);
  // Adds the headers that every response has, and counts it.
  http::Response finished(const http::Request& request, http::Response response);

  const Model& model_;
  Service& service_;
  Metrics& metrics_;
  RouterOptions options_;
  Admission admission_;
  http::WorkerPool small_body_workers_;
  http::WorkerPool large_body_worker_;
  std::mutex mutex_;  // for unknown_fields_
  std::set<std::string> unknown_fields_;
};

}  // namespace tarn::serve
