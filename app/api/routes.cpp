#include "app/api/routes.h"

#include <spdlog/fmt/chrono.h>

#include "app/api/anthropic/messages.h"
#include "app/api/common/json_writer.h"
#include "app/api/common/model_exchange.h"
#include "app/api/openai/chat_completions.h"
#include "app/api/openai/completions.h"
#include "app/api/openai/responses.h"
#include "app/api/tokenization.h"
#include "core/strings.h"

namespace tarn::api {
namespace {

constexpr auto kRoutes = std::to_array<Route>({
    {"/v1/chat/completions", Dialect::kOpenAi, read_chat_completion},
    {"/v1/completions", Dialect::kOpenAi, read_completion},
    {"/v1/responses", Dialect::kOpenAi, read_response},
    {"/v1/messages", Dialect::kAnthropic, read_message},
    {"/v1/messages/count_tokens", Dialect::kAnthropic, read_token_count, /*generates=*/false},
    {"/tokenize", Dialect::kOpenAi, read_tokenize, /*generates=*/false},
    {"/detokenize", Dialect::kOpenAi, read_detokenize, /*generates=*/false},
});

// The names that make a difference in a request.
std::vector<std::string> model_ids(const CallContext& context) {
  std::vector<std::string> ids = {std::string(context.model_name)};
  const std::span<const std::string> adapters = loaded_adapters(context.model);
  if (!adapters.empty()) ids.emplace_back(kBaseModel);
  for (const std::string& name : adapters) {
    if (!contains(ids, name)) ids.push_back(name);
  }
  return ids;
}

OrderedJson model_object(std::string_view id, const CallContext& context, Dialect dialect) {
  const std::string name = to_valid_utf8(id);
  if (dialect == Dialect::kOpenAi) {
    return object_of({{"id", name},
                      {"object", "model"},
                      {"created", context.created},
                      {"owned_by", "tarn"},
                      {"max_model_len", context.context_size}});  // vLLM's field, which many clients read
  }
  return object_of({{"id", name},
                    {"type", "model"},
                    {"display_name", name},
                    {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(context.created))},
                    {"lifecycle", "active"},
                    {"max_input_tokens", context.context_size}});
}

}  // namespace

std::span<const Route> all_routes() { return kRoutes; }

const Route* find_route(std::string_view path) {
  const auto* found = std::ranges::find(kRoutes, path, &Route::path);
  return found == kRoutes.end() ? nullptr : found;
}

OrderedJson list_models(const CallContext& context, Dialect dialect) {
  OrderedJson data = empty_list();
  for (const std::string& id : model_ids(context)) data.push_back(model_object(id, context, dialect));
  if (dialect == Dialect::kOpenAi) return object_of({{"object", "list"}, {"data", std::move(data)}});
  return object_of(
      {{"data", data}, {"has_more", false}, {"first_id", data.front()["id"]}, {"last_id", data.back()["id"]}});
}

OrderedJson describe_model(std::string_view id, const CallContext& context, Dialect dialect) {
  const std::vector<std::string> ids = model_ids(context);
  if (contains(ids, id)) return model_object(id, context, dialect);
  throw Error(At("model"), fmt::format("the model '{:.80}' is not loaded", to_valid_utf8(id)),
              fmt::format("ask for one of {}", list_names(ids, std::identity{})), ErrorCode::kAdapterNotFound);
}

}  // namespace tarn::api
