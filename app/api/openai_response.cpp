#include "app/api/openai_response.h"

namespace tarn::batch {
namespace {

// Without the end token, which is no part of the text.
size_t text_tokens(const OutputProcessor& reply) { return reply.ids().size() - (reply.has_end_token() ? 1 : 0); }

JsonOutput chat_logprobs(const Choice& choice, const Tokenizer& tokenizer) {
  const auto describe_token = [&](Token token, double logprob) -> JsonOutput {
    const std::string bytes = tokenizer.piece(token, Tokenizer::Controls::kAsTokens);
    return {{"token", to_valid_utf8(bytes)},
            {"logprob", logprob},
            {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
  };
  JsonOutput content = JsonOutput::array();
  for (size_t i = 0; i < text_tokens(choice.reply); ++i) {
    JsonOutput entry = describe_token(choice.reply.ids()[i], choice.reply.logprobs()[i]);
    JsonOutput& top = entry["top_logprobs"] = JsonOutput::array();
    for (const auto& [token, logprob] : choice.top_logprobs[i]) top.push_back(describe_token(token, logprob));
    content.push_back(std::move(entry));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

JsonOutput completion_logprobs(const Choice& choice, const Tokenizer& tokenizer) {
  const auto text_of = [&](Token token) {
    return to_valid_utf8(tokenizer.piece(token, Tokenizer::Controls::kAsTokens));
  };
  const JsonOutput list = JsonOutput::array();
  JsonOutput all = {{"tokens", list}, {"token_logprobs", list}, {"top_logprobs", list}, {"text_offset", list}};
  Utf8Stream text;
  Index characters = 0;
  for (size_t i = 0; i < text_tokens(choice.reply); ++i) {
    const Token token = choice.reply.ids()[i];
    all["tokens"].push_back(text_of(token));
    all["token_logprobs"].push_back(choice.reply.logprobs()[i]);
    all["text_offset"].push_back(characters);
    JsonOutput& top = all["top_logprobs"].emplace_back(JsonOutput::object());
    for (const auto& [rival, logprob] : choice.top_logprobs[i]) top.emplace(text_of(rival), logprob);
    top.emplace(text_of(token), choice.reply.logprobs()[i]);  // the chosen one is always among them
    characters += std::ranges::count_if(text.push(tokenizer.piece(token, Tokenizer::Controls::kAsText)),
                                        [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  return all;
}

JsonOutput choice_json(Index index, const Choice& choice, const Task& task, const Tokenizer& tokenizer) {
  JsonOutput json = {{"index", index}};
  if (task.is_chat) {
    json["message"] = message_of(choice.reply.text());
    json["message"]["refusal"] = nullptr;
  } else {
    json["text"] = choice.reply.text().answer;
  }
  json["logprobs"] = nullptr;
  if (task.top_logprobs) json["logprobs"] = (task.is_chat ? chat_logprobs : completion_logprobs)(choice, tokenizer);
  json["finish_reason"] = choice.reply.finish_reason();
  return json;
}

std::string line_of(const Stamp& stamp, const Entry& entry, JsonOutput response, JsonOutput error) {
  return json_line({{"id", stamp.id(entry.key)},
                    {"custom_id", entry.custom_id},
                    {"response", std::move(response)},
                    {"error", std::move(error)}});
}

}  // namespace

std::string answer_line(const Stamp& stamp, const Entry& entry, const Task& task, const std::vector<Choice>& choices,
                        const Tokenizer& tokenizer) {
  JsonOutput listed = JsonOutput::array();
  size_t generated = 0;
  for (const Choice& choice : choices) {
    listed.push_back(choice_json(std::ssize(listed), choice, task, tokenizer));
    generated += choice.reply.ids().size();
  }
  const size_t given = task.request.prompt.size();
  const JsonOutput usage = {{"prompt_tokens", given},
                            {"completion_tokens", generated},
                            {"total_tokens", given + generated},
                            {"prompt_tokens_details", {{"cached_tokens", choices.front().reply.reused()}}}};
  std::tm date = *task.settings.date;
  JsonOutput body = {{"id", fmt::format("{}-{:016x}", task.is_chat ? "chatcmpl" : "cmpl", entry.key)},
                     {"object", task.is_chat ? "chat.completion" : "text_completion"},
                     {"created", timegm(&date)},
                     {"model", task.model},
                     {"choices", std::move(listed)},
                     {"usage", usage}};
  const std::string request_id = fmt::format("req_{:016x}", entry.key);
  return line_of(stamp, entry, {{"status_code", 200}, {"request_id", request_id}, {"body", std::move(body)}}, nullptr);
}

std::string failure_line(const Stamp& stamp, const Entry& entry, const Error& failure) {
  return line_of(stamp, entry, nullptr,
                 {{"code", static_cast<int>(failure.code())}, {"message", describe(entry, failure)}});
}

std::string describe(const Entry& entry, const Error& failure) {
  return fmt::format("{}: {}", entry.place, failure.what());
}

}  // namespace tarn::batch
