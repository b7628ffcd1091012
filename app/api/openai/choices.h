#pragma once

#include "app/api/common/model_exchange.h"

// What OpenAI's chat completions and completions have in common: a list of choices, and a stream of chunks.
namespace tarn::api {

// Of all prompts of a call together.
inline constexpr Index kMaxChoices = 128;

// "stop", "tool_calls" or "length".
std::string_view finish_reason(const Completion& completion);

// Adds "confidence", and for labels "choices", to an object, as far as there are any.
void add_confidence(const Confidence& confidence, OrderedJson& object);

// Those that both read, besides the settings.
inline constexpr auto kChoicesFields = std::to_array<std::string_view>(
    {"max_completion_tokens", "n", "logprobs", "top_logprobs", "logit_bias", "response_format"});

class ChoicesExchange : public ModelExchange {
 public:
  OrderedJson whole(std::span<const Completion> completions) const final;
  std::string close() final;
  std::string fail(const Error& error) final;

 protected:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  // Checks the body's fields, of which the API's `own` come beside those that both have.
  ChoicesExchange(const Field& body, const CallContext& context, Names names, std::vector<std::string_view> own);

  // A request that lacks only its input.
  Request read_request(const Field& body, const CallContext& context) const;

  virtual OrderedJson whole_choice(Index index, const Completion& completion) const = 0;

  // A choice that has its `content` under `key`. Only one that has ended has a finish_reason.
  static OrderedJson make_choice(Index index, std::string_view key, OrderedJson content, OrderedJson logprobs,
                                 const Completion& completion);
  std::string chunk(OrderedJson choice) const;

  bool wants_logprobs() const { return top_logprobs_.has_value(); }

 private:
  OrderedJson envelope(std::string_view object, OrderedJson list) const;
  OrderedJson usage_object(std::span<const Completion> completions) const;

  Names names_;
  std::optional<Index> top_logprobs_;
  bool streams_usage_;
};

// A choice's tokens but for an end token, which is no part of the text.
std::span<const event::Sampled> text_tokens(const Completion& choice);

// Hands out each token of a streamed choice once, as soon as it is known to be part of the text.
class TokenCursor {
 public:
  explicit TokenCursor(std::vector<Token> end_tokens) : end_tokens_(std::move(end_tokens)) {}

  std::span<const event::Sampled> advance(const Completion& choice);

 private:
  std::vector<Token> end_tokens_;
  size_t taken_ = 0;
};

}  // namespace tarn::api
