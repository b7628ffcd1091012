#include "app/api/tokenization.h"

#include "app/api/common/field.h"
#include "app/api/common/json_writer.h"

namespace tarn::api {
namespace {

// A response takes up to a few hundred bytes for each token.
void check_token_count(const std::vector<Token>& tokens, const Field& source) {
  constexpr size_t kMaxCount = 1 << 20;
  if (tokens.size() > kMaxCount)
    source.fail(fmt::format("it has {} tokens, and the limit is {}", tokens.size(), kMaxCount), "send it in parts");
}

// A piece that is only part of a character is a list of bytes.
OrderedJson token_with_piece(Token token, const Tokenizer& tokenizer) {
  const std::string piece = tokenizer.piece(token, Tokenizer::Controls::kAsTokens);
  const bool is_text = valid_utf8_prefix(piece) == piece.size();
  return object_of({{"id", token}, {"piece", is_text ? OrderedJson(piece) : list_of_bytes(piece)}});
}

}  // namespace

std::unique_ptr<Exchange> read_tokenize(const OrderedJson& body, const CallContext& context) {
  constexpr auto kKnown = std::to_array<std::string_view>({"content", "add_special", "parse_special", "with_pieces"});
  const Field fields(body);
  check_fields(fields, kKnown, {}, context);
  const Tokenizer& tokenizer = context.model.tokenizer();
  const TokenizerOptions options = {fields["parse_special"].flag_or(true), fields["add_special"].flag_or(false)};
  const bool with_pieces = fields["with_pieces"].flag_or(false);
  const std::vector<Token> ids = tokenizer.encode(fields["content"].text(), options.controls(), options.add_bos);
  check_token_count(ids, fields["content"]);
  OrderedJson tokens = empty_list();
  for (const Token token : ids) tokens.push_back(with_pieces ? token_with_piece(token, tokenizer) : OrderedJson(token));
  return answer_at_once(object_of({{"tokens", std::move(tokens)}}));
}

std::unique_ptr<Exchange> read_detokenize(const OrderedJson& body, const CallContext& context) {
  constexpr auto kKnown = std::to_array<std::string_view>({"tokens"});
  const Field fields(body);
  check_fields(fields, kKnown, {}, context);
  const Tokenizer& tokenizer = context.model.tokenizer();
  const std::vector<Token> tokens = fields["tokens"].tokens();
  check_token_count(tokens, fields["tokens"]);
  for (const Token token : tokens) {
    if (tokenizer.vocabulary().has(token)) continue;
    fields["tokens"].fail(fmt::format("the model has no token {}", token),
                          fmt::format("use ids from 0 to {}", tokenizer.vocabulary().pieces.size() - 1));
  }
  const std::string text = tokenizer.decode(tokens, Tokenizer::Controls::kAsTokens);
  return answer_at_once(object_of({{"content", to_valid_utf8(text)}}));
}

}  // namespace tarn::api
