#include "app/api/openai/completions.h"

#include "app/api/common/json_writer.h"
#include "app/api/openai/choices.h"
#include "core/utf8.h"

namespace tarn::api {
namespace {

// A text, a list of token ids, or a list of either.
std::vector<Field> list_prompts(const Field& given, Index choices) {
  const OrderedJson& json = given.json();
  if (!json.is_string() && !json.is_array()) given.refuse("a text, a list of token ids, or a list of those");
  if (json.is_string() || json.empty() || json[0].is_number()) return {given};
  if (std::ssize(json) * choices > kMaxChoices) {
    given.fail(fmt::format("{} prompts with n = {} make more than {} choices", json.size(), choices, kMaxChoices),
               "send fewer at a time");
  }
  return given.items();
}

// A prompt that is to be repeated before its answer.
struct Echo {
  std::string text;
  Token first_token;  // the others come with their scores
};

// The `logprobs` of one choice, which a stream takes a few tokens at a time.
class LogprobsTable {
 public:
  LogprobsTable(const Tokenizer& tokenizer, Tokenizer::Controls controls)
      : tokenizer_(tokenizer), controls_(controls) {}

  void add_echo(const Echo& echo, std::span<const event::Scored> scores) {
    add_row(echo.first_token, nullptr, nullptr);  // nothing predicts it
    for (const event::Scored& scored : scores) add(scored.given, scored.top);
    // The tokens may spell more than the text, such as the space that SentencePiece puts first.
    const Index excess = characters_ - count_characters(echo.text);
    for (OrderedJson& offset : columns_["text_offset"]) offset = std::max<Index>(offset.get<Index>() - excess, 0);
    characters_ -= excess;
  }

  void add(const TokenLogprob& chosen, std::span<const TokenLogprob> likeliest) {
    OrderedJson top = OrderedJson::object();
    for (const auto& [token, logprob] : likeliest) top.emplace(spelling(token), logprob);
    top.emplace(spelling(chosen.token), chosen.logprob);  // the chosen one is always among them
    add_row(chosen.token, chosen.logprob, std::move(top));
  }

  // The rows since the last call.
  OrderedJson take() { return std::exchange(columns_, no_rows()); }

 private:
  static OrderedJson no_rows() {
    return object_of({{"tokens", empty_list()},
                      {"token_logprobs", empty_list()},
                      {"top_logprobs", empty_list()},
                      {"text_offset", empty_list()}});
  }

  void add_row(Token token, OrderedJson logprob, OrderedJson top) {
    columns_["tokens"].push_back(spelling(token));
    columns_["token_logprobs"].push_back(std::move(logprob));
    columns_["top_logprobs"].push_back(std::move(top));
    columns_["text_offset"].push_back(characters_);
    characters_ += count_characters(text_.push(tokenizer_.piece(token, controls_)));
  }

  std::string spelling(Token token) const {
    return to_valid_utf8(tokenizer_.piece(token, Tokenizer::Controls::kAsTokens));
  }

  const Tokenizer& tokenizer_;
  Tokenizer::Controls controls_;
  OrderedJson columns_ = no_rows();
  Utf8Stream text_;
  Index characters_ = 0;
};

class TextCompletion final : public ChoicesExchange {
 public:
  TextCompletion(const Field& body, const CallContext& context)
      : ChoicesExchange(body, context, {"cmpl-", "text_completion", "text_completion"}, {"prompt", "echo"}),
        controls_(context.defaults.tokenizer.controls()) {
    const bool echoes = body["echo"].flag_or(false);
    Request request = read_request(body, context);
    request.score_prompt = echoes && wants_logprobs();
    for (const Field& prompt : list_prompts(body["prompt"], choices())) {
      const bool is_text = prompt.json().is_string();
      request.input = is_text ? decltype(request.input)(prompt.text()) : prompt.tokens();
      const EngineRequest& added = add_prompt(request, context).engine;
      for (Index i = 0; i < choices(); ++i) streams_.push_back({TokenCursor(added.end_tokens), new_table()});
      if (!echoes) continue;
      echoes_.push_back(
          {is_text ? prompt.text() : to_valid_utf8(tokenizer().decode(added.prompt, controls_)), added.prompt[0]});
    }
  }

  std::string open() override { return ""; }

 private:
  struct Stream {  // NOLINT(bugprone-exception-escape): moving JSON does not throw
    TokenCursor cursor;
    LogprobsTable table;
    bool has_begun = false;
  };

  OrderedJson whole_choice(Index index, const Completion& answer) const override {
    LogprobsTable table = new_table();
    const std::string echoed = begin_choice(index, answer, table);
    return choice(index, echoed + answer.text.answer, text_tokens(answer), answer, table);
  }

  std::string on_event(Index request, const Event& event) override {
    const Completion& answer = streamed()[request];
    const auto* text = std::get_if<event::Text>(&event);
    if (text == nullptr && !answer.has_ended()) return "";
    auto& [cursor, table, has_begun] = streams_[request];
    std::string more = std::exchange(has_begun, true) ? "" : begin_choice(request, answer, table);
    if (text != nullptr) more += text->text;
    return chunk(choice(request, more, cursor.advance(answer), answer, table));
  }

  // Returns the text that comes before the answer.
  std::string begin_choice(Index index, const Completion& answer, LogprobsTable& table) const {
    if (echoes_.empty()) return "";
    const Echo& echo = echoes_[index / choices()];
    if (wants_logprobs()) table.add_echo(echo, answer.prompt);
    return echo.text;
  }

  OrderedJson choice(Index index, const std::string& text, std::span<const event::Sampled> tokens,
                     const Completion& answer, LogprobsTable& table) const {
    if (!wants_logprobs()) return make_choice(index, "text", text, nullptr, answer);
    for (const event::Sampled& sampled : tokens) table.add(sampled.chosen, sampled.top);
    // lm-eval asks for one new token after an echo, and drops the last row, so even an end token needs one.
    if (!echoes_.empty() && answer.finish_reason == FinishReason::kEndToken)
      table.add(answer.tokens.back().chosen, answer.tokens.back().top);
    return make_choice(index, "text", text, table.take(), answer);
  }

  LogprobsTable new_table() const { return {tokenizer(), controls_}; }

  Tokenizer::Controls controls_;
  std::vector<Echo> echoes_;     // one for each prompt, or none
  std::vector<Stream> streams_;  // one for each choice
};

}  // namespace

std::unique_ptr<Exchange> read_completion(const OrderedJson& body, const CallContext& context) {
  return std::make_unique<TextCompletion>(Field(body), context);
}

}  // namespace tarn::api
