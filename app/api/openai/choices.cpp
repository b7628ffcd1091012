#include "app/api/openai/choices.h"

#include "app/api/common/errors.h"
#include "app/api/common/json_writer.h"
#include "core/strings.h"

namespace tarn::api {
namespace {

// Those that one of the two has for its own are unsupported only in the other.
constexpr auto kUnsupportedWithChoices = std::to_array<UnsupportedField>({
    {"tools", "use /v1/chat/completions"},
    {"tool_choice", "use /v1/chat/completions", R"("none" "auto")"},
    {"echo", "use /v1/completions"},
    {"functions", "give tools"},
    {"function_call", "give tool_choice", R"("none" "auto")"},
    {"modalities", "ask for text alone", R"(["text"])"},
    {"best_of", "give n, and choose among the answers", "1"},
    {"suffix"},
    {"audio"},
    {"moderation"},
    {"web_search_options"},
});

// A chat asks with true and top_logprobs, and a completion with a number.
std::optional<Index> read_top_logprobs(const Field& body) {
  constexpr Index kMaxTop = 20;
  const Field wanted = body["logprobs"];
  const std::optional<Index> top = body["top_logprobs"].count(0, kMaxTop);
  if (wanted.is_given() && !wanted.json().is_boolean()) return wanted.count(0, kMaxTop);
  if (wanted.flag_or(false)) return top.value_or(0);
  if (top > 0) body["top_logprobs"].fail(R"(it needs "logprobs": true)", "add that");
  return {};
}

std::vector<std::pair<Token, double>> read_biases(const Field& biases) {
  std::vector<std::pair<Token, double>> pairs;
  for (const auto& entry : biases.json().items()) {
    const std::optional<Token> token = number_in<Token>(entry.key());
    if (!biases.json().is_object() || !token || !entry.value().is_number() ||
        std::abs(entry.value().get<double>()) > 100)
      biases.fail("it maps token ids to numbers from -100 to 100", R"(write it like {"42": -5})");
    pairs.emplace_back(*token, entry.value().get<double>());
  }
  return pairs;
}

}  // namespace

void add_confidence(const Confidence& confidence, OrderedJson& object) {
  if (!confidence.labels.empty())
    object["confidence"] = std::ranges::max(confidence.labels, {}, &Share::probability).probability;
  for (const auto& [label, share] : confidence.labels) object["choices"][label] = share;
  for (const auto& [field, share] : confidence.fields) object["confidence"][field] = share;
}

std::string_view finish_reason(const Completion& completion) {
  if (!completion.has_stopped()) return "length";
  return completion.tool_calls.empty() ? "stop" : "tool_calls";
}

ChoicesExchange::ChoicesExchange(const Field& body, const CallContext& context, Names names,
                                 std::vector<std::string_view> own)
    : ModelExchange(body, context, body["n"].count(1, kMaxChoices).value_or(1)),
      names_(names),
      top_logprobs_(read_top_logprobs(body)),
      streams_usage_(body["stream_options"]["include_usage"].flag_or(false)) {
  own.insert(own.end(), kChoicesFields.begin(), kChoicesFields.end());
  check_fields(body, own, kUnsupportedWithChoices, context);
}

Request ChoicesExchange::read_request(const Field& body, const CallContext& context) const {
  Settings own = read_own_settings(body);
  if (const auto limit = body["max_completion_tokens"].count(0, kMaxTokens)) own.max_tokens = limit;
  Request request = start_request(body, own, context);
  const Field format = body["response_format"];
  const bool is_nested = format["type"].json() == "json_schema";
  apply_format(format, (is_nested ? format["json_schema"] : format)["schema"], request.settings);
  request.logit_bias = read_biases(body["logit_bias"]);
  request.top_logprobs = top_logprobs_.value_or(0);
  return request;
}

OrderedJson ChoicesExchange::whole(std::span<const Completion> completions) const {
  OrderedJson list = empty_list();
  for (const Completion& completion : completions) list.push_back(whole_choice(std::ssize(list), completion));
  OrderedJson response = envelope(names_.object, std::move(list));
  response["usage"] = usage_object(completions);
  return response;
}

std::string ChoicesExchange::close() {
  constexpr std::string_view kDone = "data: [DONE]\n\n";
  if (!streams_usage_) return std::string(kDone);
  OrderedJson last = envelope(names_.chunk_object, empty_list());
  last["usage"] = usage_object(streamed());
  return data_event(last).append(kDone);
}

std::string ChoicesExchange::fail(const Error& error) { return data_event(error_body(error, Dialect::kOpenAi)); }

OrderedJson ChoicesExchange::make_choice(Index index, std::string_view key, OrderedJson content, OrderedJson logprobs,
                                         const Completion& completion) {
  return object_of({{"index", index},
                    {key, std::move(content)},
                    {"logprobs", std::move(logprobs)},
                    {"finish_reason", text_or_null(completion.has_ended() ? finish_reason(completion) : "")}});
}

std::string ChoicesExchange::chunk(OrderedJson choice) const {
  OrderedJson data = envelope(names_.chunk_object, list_of(std::move(choice)));
  if (streams_usage_) data["usage"] = nullptr;
  return data_event(data);
}

OrderedJson ChoicesExchange::envelope(std::string_view object, OrderedJson list) const {
  return object_of({{"id", response_id(names_.id_prefix)},
                    {"object", object},
                    {"created", created()},
                    {"model", model_name()},
                    {"choices", std::move(list)}});
}

OrderedJson ChoicesExchange::usage_object(std::span<const Completion> completions) const {
  const Usage tokens = usage(completions);
  return object_of({{"prompt_tokens", tokens.prompt},
                    {"completion_tokens", tokens.generated},
                    {"total_tokens", tokens.prompt + tokens.generated},
                    {"prompt_tokens_details", object_of({{"cached_tokens", tokens.cached}})}});
}

std::span<const event::Sampled> text_tokens(const Completion& choice) {
  return {choice.tokens.data(), choice.tokens.size() - (choice.finish_reason == FinishReason::kEndToken ? 1 : 0)};
}

std::span<const event::Sampled> TokenCursor::advance(const Completion& choice) {
  std::span<const event::Sampled> known = text_tokens(choice).subspan(taken_);
  // Text that was held back follows the end token, before the choice is known to have ended.
  if (!choice.has_ended() && !known.empty() && contains(end_tokens_, known.back().chosen.token))
    known = known.first(known.size() - 1);
  taken_ += known.size();
  return known;
}

}  // namespace tarn::api
