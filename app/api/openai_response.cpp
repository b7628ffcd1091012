#include "app/api/openai_response.h"

#include "models/service/messages.h"

namespace tarn::openai {
namespace {

// Without the end token, which is no part of the text.
std::span<const event::Sampled> text_tokens(const Completion& choice) {
  return {choice.tokens.data(), choice.tokens.size() - (choice.finish_reason == FinishReason::kEndToken ? 1 : 0)};
}

OrderedJson chat_logprobs(const Completion& choice, const Tokenizer& tokenizer) {
  const auto describe_token = [&](Token token, double logprob) -> OrderedJson {
    const std::string bytes = tokenizer.piece(token, Tokenizer::Controls::kAsTokens);
    return {{"token", to_valid_utf8(bytes)},
            {"logprob", logprob},
            {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
  };
  OrderedJson content = OrderedJson::array();
  for (const event::Sampled& sampled : text_tokens(choice)) {
    OrderedJson entry = describe_token(sampled.chosen.token, sampled.chosen.logprob);
    OrderedJson& top = entry["top_logprobs"] = OrderedJson::array();
    for (const auto& [token, logprob] : sampled.top) top.push_back(describe_token(token, logprob));
    content.push_back(std::move(entry));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

OrderedJson completion_logprobs(const Completion& choice, const Tokenizer& tokenizer) {
  const auto text_of = [&](Token token) {
    return to_valid_utf8(tokenizer.piece(token, Tokenizer::Controls::kAsTokens));
  };
  const OrderedJson list = OrderedJson::array();
  OrderedJson all = {{"tokens", list}, {"token_logprobs", list}, {"top_logprobs", list}, {"text_offset", list}};
  Utf8Stream text;
  Index characters = 0;
  for (const event::Sampled& sampled : text_tokens(choice)) {
    const Token token = sampled.chosen.token;
    all["tokens"].push_back(text_of(token));
    all["token_logprobs"].push_back(sampled.chosen.logprob);
    all["text_offset"].push_back(characters);
    OrderedJson& top = all["top_logprobs"].emplace_back(OrderedJson::object());
    for (const auto& [other, logprob] : sampled.top) top.emplace(text_of(other), logprob);
    top.emplace(text_of(token), sampled.chosen.logprob);  // the chosen one is always among them
    characters += std::ranges::count_if(text.push(tokenizer.piece(token, Tokenizer::Controls::kAsText)),
                                        [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  return all;
}

OrderedJson choice_json(Index index, const Completion& choice, const ParsedRequest& parsed,
                        const Tokenizer& tokenizer) {
  const bool is_chat = parsed.endpoint == Endpoint::kChat;
  OrderedJson json = {{"index", index}};
  if (is_chat) {
    json["message"] = assistant_message(choice.text);
    json["message"]["refusal"] = nullptr;
  } else {
    json["text"] = choice.text.answer;
  }
  json["logprobs"] = nullptr;
  if (parsed.wants_logprobs) json["logprobs"] = (is_chat ? chat_logprobs : completion_logprobs)(choice, tokenizer);
  json["finish_reason"] = finish_reason(choice);
  return json;
}

}  // namespace

std::string_view finish_reason(const Completion& completion) { return completion.has_stopped() ? "stop" : "length"; }

std::string_view error_code(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case kInvalidJson: return "invalid_json";
    case kDuplicateId: return "duplicate_custom_id";
    case kUnsupportedParameter: return "unsupported_parameter";
    case kContextLengthExceeded: return "context_length_exceeded";
    case kAdapterNotFound: return "model_not_found";
    case kMemoryLimit: return "memory_limit";
    case kNonFiniteLogits: return "model_error";
    case kInvalidRequest:
    case kNoChatTemplate:
    case kBadChatTemplate: return "invalid_request";
    default: return "server_error";
  }
}

OrderedJson response_body(std::uint64_t key, const ParsedRequest& parsed, Index prompt_tokens,
                          std::span<const Completion> choices, const Tokenizer& tokenizer) {
  OrderedJson listed = OrderedJson::array();
  Index generated = 0;
  for (const Completion& choice : choices) {
    listed.push_back(choice_json(std::ssize(listed), choice, parsed, tokenizer));
    generated += std::ssize(choice.tokens);
  }
  const OrderedJson usage = {{"prompt_tokens", prompt_tokens},
                             {"completion_tokens", generated},
                             {"total_tokens", prompt_tokens + generated},
                             {"prompt_tokens_details", {{"cached_tokens", choices.front().cached_tokens}}}};
  const bool is_chat = parsed.endpoint == Endpoint::kChat;
  std::tm date = parsed.request.settings.date ? *parsed.request.settings.date : today();
  return {{"id", fmt::format("{}-{:016x}", is_chat ? "chatcmpl" : "cmpl", key)},
          {"object", is_chat ? "chat.completion" : "text_completion"},
          {"created", timegm(&date)},
          {"model", parsed.model},
          {"choices", std::move(listed)},
          {"usage", usage}};
}

}  // namespace tarn::openai
