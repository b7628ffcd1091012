#pragma once

#include "app/api/common/errors.h"
#include "app/api/common/exchange.h"

namespace tarn::api {

// A path that takes a JSON object by POST.
struct Route {
  std::string_view path;
  Dialect dialect;
  // Throws an Error, with its code, for a body that will not do. Any thread may call it.
  std::unique_ptr<Exchange> (*read)(const OrderedJson& body, const CallContext& context);
  bool generates = true;
};

std::span<const Route> all_routes();
// Null if there is none.
const Route* find_route(std::string_view path);

// The model and its adapters, for GET /v1/models.
OrderedJson list_models(const CallContext& context, Dialect dialect);
// For GET /v1/models/ID.
OrderedJson describe_model(std::string_view id, const CallContext& context, Dialect dialect);

}  // namespace tarn::api
