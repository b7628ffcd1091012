#include "app/commands/batch/planner.h"

#include "app/api/common/json_writer.h"
#include "app/api/openai/choices.h"
#include "app/api/routes.h"
#include "core/hash/checksum.h"
#include "models/service/messages.h"

namespace tarn::batch {
namespace {

constexpr std::string_view kChatUrl = "/v1/chat/completions";
constexpr std::string_view kCompletionUrl = "/v1/completions";
constexpr std::string_view kResponseUrl = "/v1/responses";
constexpr std::string_view kMessageUrl = "/v1/messages";
constexpr auto kBatchUrls = std::to_array({kChatUrl, kCompletionUrl, kResponseUrl, kMessageUrl});

bool is_request_field(std::string_view name) {
  constexpr auto kInputs =
      std::to_array<std::string_view>({"messages", "prompt", "tools", "tool_choice", "parallel_tool_calls",
                                       "continue_final_message", "add_generation_prompt"});
  return contains(kInputs, name) || contains(api::kChoicesFields, name) || api::is_setting(name);
}

// Without what a line has for the batch's own sake, or for a stream's.
OrderedJson body_of(const Entry& entry) {
  const OrderedJson& request = entry.request;
  const bool has_params = entry.dialect == api::Dialect::kAnthropic;
  const char* holder = has_params ? "params" : "body";
  const bool is_nested = request.contains(holder);
  OrderedJson body = is_nested ? request[holder] : request;
  if (!body.is_object()) {
    throw Error("it is not a request", has_params ? R"(write one like {"params": {"messages": [...]}})"
                                                  : R"(write one like {"prompt": "Hello"})");
  }
  for (const auto& beside : request.items()) {
    if (is_nested && (is_request_field(beside.key()) || (has_params && beside.key() == "system")))
      throw Error(fmt::format("'{}' stands beside the {}", beside.key(), holder), "move it in there");
  }
  if (const OrderedJson& method = member(request, "method"); !method.is_null() && method != "POST")
    throw Error(fmt::format("the method {:.40} is not supported", method.dump()), "give POST");
  for (const char* name : {"custom_id", "method", "url", "stream", "stream_options"}) body.erase(name);
  return body;
}

struct Endpoint {
  std::string_view route;            // one of kBatchUrls, or empty if the line names none
  std::string_view deployment = {};  // Azure's name for a model
};

// Azure leaves out /v1, or has a prefix of its own and an api-version. A host is passed over, and never contacted.
Endpoint endpoint_of(const OrderedJson& url) {
  if (url.is_null()) return {};
  std::string_view path = url.is_string() ? std::string_view(url.get_ref<const std::string&>()) : "";
  const auto skip = [&](std::string_view prefix) {
    if (!path.starts_with(prefix)) return false;
    path.remove_prefix(prefix.size());
    return true;
  };
  const auto take_segment = [&] {
    const std::string_view segment = path.substr(0, path.find('/'));
    skip(segment);
    skip("/");
    return segment;
  };
  path = path.substr(0, path.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  if (skip("https://") || skip("http://")) take_segment();
  skip("/");
  const std::string_view deployment = skip("openai/") && skip("deployments/") ? take_segment() : "";
  skip("v1/");
  const auto* route = std::ranges::find(kBatchUrls, fmt::format("/v1/{}", path));
  if (route != kBatchUrls.end()) return {*route, deployment};
  throw Error(fmt::format("the url {:.80} is not supported", url.dump()),
              fmt::format("give one of {}", list_names(kBatchUrls, std::identity{})));
}

// `named` is the route of the line's url.
std::string_view route_of(const Entry& entry, std::string_view named, const OrderedJson& body, bool is_raw) {
  std::string_view fitting = kMessageUrl;
  if (entry.dialect == api::Dialect::kOpenAi) {
    if (named == kResponseUrl || named == kMessageUrl) return named;
    const bool has_messages = !member(body, "messages").is_null();
    if (has_messages != member(body, "prompt").is_null())
      throw Error(R"(a request has either "messages" or "prompt")", "give one of them, or -p if it is a table's row");
    fitting = has_messages || (named.empty() && !is_raw) ? kChatUrl : kCompletionUrl;
  }
  if (named.empty() || named == fitting) return fitting;
  throw Error(fmt::format("the url {:.80} is not supported for this body", entry.request["url"].dump()),
              fmt::format("give {}", fitting));
}

// In a chat, a prompt is short for a user's message.
void expand_prompt(OrderedJson& body) {
  if (member(body, "prompt").is_null()) return;
  const OrderedJson prompt = std::move(body["prompt"]);
  if (!prompt.is_string() || trim(prompt.get_ref<const std::string&>()).empty())
    throw Error("the prompt is empty or is not a string", "give it some text");
  body.erase("prompt");
  body["messages"] = api::list_of(make_message("user", prompt.get<std::string>()));
}

// A response's time is its request's date, so that the same request gets the same bytes.
std::time_t time_of(const OrderedJson& body, const Settings& defaults) {
  std::tm date = read_settings(api::object_of({{"date", member(body, "date")}})).date.value_or(*defaults.date);
  return timegm(&date);
}

// A mistake in a file is better found before a long job than after it.
void refuse_field(std::string_view name) {
  throw Error(fmt::format("the field '{:.80}' is not supported", name), "check its spelling, or remove it",
              ErrorCode::kUnsupportedParameter);
}

}  // namespace

Task Planner::plan(const Entry& entry) const {
  if (entry.failure) throw Error(*entry.failure);
  try {
    return with_default_code(ErrorCode::kInvalidRequest, [&] { return read(entry); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kContextLengthExceeded) throw;
    throw error.with_remedy("shorten it or raise the context size, and give --redo failed");
  } catch (const std::bad_alloc&) {
    throw Error("there is not enough memory to prepare it", "shorten it or free some memory, and give --redo failed",
                ErrorCode::kMemoryLimit);
  }
}

Task Planner::read(const Entry& entry) const {
  OrderedJson body = body_of(entry);
  const Endpoint endpoint = endpoint_of(member(entry.request, "url"));
  if (!endpoint.deployment.empty() && member(body, "model").is_null()) body["model"] = endpoint.deployment;
  const std::string_view url = route_of(entry, endpoint.route, body, is_raw_);
  if (url == kChatUrl) expand_prompt(body);
  // A request's seed follows from its id, and so not from its place or its shard.
  api::RequestDefaults defaults = defaults_;
  defaults.settings.seed =
      static_cast<Index>(Checksum().add_numbers(*defaults_.settings.seed).add(entry.custom_id).value());
  const api::CallContext context = {.model = model_,
                                    .defaults = defaults,
                                    .model_name = model_.name(),
                                    .context_size = context_,
                                    .key = entry.key,
                                    .created = time_of(body, defaults.settings),
                                    .on_unknown_field = refuse_field};
  Task task = {api::find_route(url)->read(body, context), {}};
  task.requests = task.exchange->take_requests();
  return task;
}

}  // namespace tarn::batch
