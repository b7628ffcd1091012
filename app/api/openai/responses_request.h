#pragma once

#include <map>

#include "app/api/common/field.h"

namespace tarn::api {

// A function of a namespace tool. The model knows it by one name, which is made of both.
struct NamespacedFunction {
  std::string space;
  std::string name;
};

// The body of OpenAI's /v1/responses.
struct ResponsesRequest {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
  Request request;
  std::map<std::string, NamespacedFunction> namespaced;  // by the name that the model knows
  OrderedJson repeated;                                  // the members of the response that repeat the request
};

ResponsesRequest read_responses_request(const Field& body, const CallContext& context);

}  // namespace tarn::api
