#include "app/commands/batch/planner.h"

#include "core/checksum.h"

namespace tarn::batch {
namespace {

constexpr std::string_view kChatUrl = "/v1/chat/completions";
constexpr std::string_view kCompletionUrl = "/v1/completions";

const OrderedJson& body_of(const OrderedJson& request) {
  const OrderedJson& body = request.contains("body") ? request["body"] : request;
  if (!body.is_object()) throw Error("it is not a request", R"(write one like {"prompt": "Hello"})");
  for (const auto& beside : request.items()) {
    if (&body != &request && openai::is_request_field(beside.key()))
      throw Error(fmt::format("'{}' stands beside the body", beside.key()), "move it in there");
  }
  if (const OrderedJson& method = member(request, "method"); !method.is_null() && method != "POST")
    throw Error(fmt::format("the method {:.40} is not supported", method.dump()), "give POST");
  if (const OrderedJson& url = member(request, "url"); !url.is_null() && url != kChatUrl && url != kCompletionUrl)
    throw Error(fmt::format("the url {:.80} is not supported", url.dump()),
                fmt::format("give {} or {}", kChatUrl, kCompletionUrl));
  if (member(body, "messages").is_null() == member(body, "prompt").is_null())
    throw Error(R"(a request has either "messages" or "prompt")", "give one of them");
  return body;
}

bool asks_for_chat(const OrderedJson& request, const OrderedJson& body, bool is_raw) {
  const OrderedJson& url = member(request, "url");
  const bool has_messages = !member(body, "messages").is_null();
  if (url.is_null()) return has_messages || !is_raw;
  const std::string_view fitting = has_messages ? kChatUrl : kCompletionUrl;
  if (url != fitting)
    throw Error(fmt::format("the url {:.80} is not supported for this body", url.dump()),
                fmt::format("give {}", fitting));
  return has_messages;
}

}  // namespace

Task Planner::plan(const Entry& entry) const {
  if (entry.failure) throw Error(*entry.failure);
  return with_default_code(ErrorCode::kInvalidRequest, [&] { return read(entry); });
}

Task Planner::read(const Entry& entry) const {
  const OrderedJson& body = body_of(entry.request);
  openai::refuse_unsupported(body);
  const auto endpoint =
      asks_for_chat(entry.request, body, is_raw_) ? openai::Endpoint::kChat : openai::Endpoint::kCompletion;
  // A request's seed follows from its id, and so not from its place or its shard.
  openai::RequestDefaults defaults = defaults_;
  defaults.settings.seed =
      static_cast<Index>(Checksum().add_numbers(*defaults_.settings.seed).add(entry.custom_id).value());
  openai::ParsedRequest parsed = openai::parse_request(body, endpoint, defaults, model_);
  PreparedRequest prepared = prepare(parsed.request);
  if (endpoint == openai::Endpoint::kChat) model_.input_processor().warn_of_unused(parsed.request.settings);
  parsed.request.input = {};  // the tokens are all that is still needed of it
  return {std::move(parsed), std::move(prepared)};
}

// A batch has its own remedy for a long prompt, since the job could not resume with another context.
PreparedRequest Planner::prepare(const Request& request) const {
  PreparedRequest prepared = model_.prepare(request, kUnlimited);
  if (prepared.prompt_tokens() < context_) return prepared;
  throw Error(fmt::format("the prompt has {} tokens, which leaves no room in the context of {}",
                          prepared.prompt_tokens(), context_),
              "shorten it, or run it apart with a larger context", ErrorCode::kContextLengthExceeded);
}

}  // namespace tarn::batch
