#include "models/text/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tarn {
namespace {

using Kind = Vocabulary::Kind;

bool is_control(Kind kind) { return kind == Kind::kControl || kind == Kind::kUnknown; }

Vocabulary within_limits(Vocabulary vocabulary) {
  if (vocabulary.has(kMaxPieces))
    throw Error(fmt::format("the vocabulary passes the limit of {} tokens", kMaxPieces), "download the model again");
  for (const Vocabulary::Piece& piece : vocabulary.pieces) {
    if (std::ssize(piece.text) > kMaxTokenBytes)
      throw Error(fmt::format("a token passes the limit of {} bytes", kMaxTokenBytes), "download the model again");
  }
  return vocabulary;
}

}  // namespace

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : vocabulary_(within_limits(std::move(vocabulary))),
      encoder_(vocabulary_.model == Vocabulary::Model::kByteBpe ? make_byte_bpe(vocabulary_)
                                                                : make_sentence_piece(vocabulary_)) {
  if (vocabulary_.asks_for_eos)
    log::warn("the model's own add_eos_token is ignored: a text that ends in that token cannot be continued");
  for (Token id = 0; vocabulary_.has(id); ++id) {
    const Vocabulary::Piece& piece = vocabulary_.pieces[id];
    if (!is_control(piece.kind) && piece.kind != Kind::kUserDefined) continue;
    Index node = 0;
    for (const unsigned char byte : piece.text) {
      const auto [edge, is_new] = edges_.emplace(node * 256 + byte, std::ssize(token_at_));
      if (is_new) token_at_.emplace_back();
      node = edge->second;
    }
    if (!piece.text.empty()) begins_added_token_[static_cast<unsigned char>(piece.text[0])] = true;
    if (!token_at_[node]) token_at_[node] = id;
    longest_added_bytes_ = std::max(longest_added_bytes_, piece.text.size());
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text, Controls controls, bool bos, Index context) const {
  std::vector<Token> tokens = encode(
      text, [&](const char& /*byte*/) { return controls == Controls::kAsText; }, context);
  if (bos) ensure_bos(tokens);
  return tokens;
}

std::vector<Token> Tokenizer::encode_quoting(std::string_view text, const std::vector<bool>& is_quoted,
                                             Index context) const {
  return encode(
      text, [&](const char& byte) { return is_quoted[&byte - text.data()]; }, context);
}

std::vector<Token> Tokenizer::encode_quoting(std::string_view text, const std::vector<bool>& is_quoted, Index context,
                                             Memo& memo) const {
  Memo last = std::exchange(memo, {});  // so an exception leaves it empty
  const size_t same = std::min(common_prefix(text, last.text), common_prefix(is_quoted, last.is_quoted));
  // Closer to a difference, a longer added token might match.
  const auto is_settled = [&](Boundary boundary) { return boundary.byte + longest_added_bytes_ <= same; };
  last.boundaries.erase(std::ranges::partition_point(last.boundaries, is_settled), last.boundaries.end());
  const Boundary start = last.boundaries.empty() ? Boundary{0, 0} : last.boundaries.back();
  if (!last.boundaries.empty()) last.boundaries.pop_back();  // it is found again

  std::vector<Boundary> found;
  const std::vector<Token> rest = encode(
      text.substr(start.byte), [&](const char& byte) { return is_quoted[&byte - text.data()]; }, context,
      /*is_continuation=*/false, &found);
  for (const Boundary one : found) last.boundaries.push_back({start.byte + one.byte, start.token + one.token});
  last.tokens.resize(start.token);
  last.tokens.insert(last.tokens.end(), rest.begin(), rest.end());
  memo = {std::string(text), is_quoted, std::move(last.tokens), std::move(last.boundaries)};
  return memo.tokens;
}

std::vector<Token> Tokenizer::encode_continuation(std::string_view text) const {
  const auto is_quoted = [](const char& /*byte*/) { return false; };
  return encode(text, is_quoted, kUnlimited, /*is_continuation=*/true);
}

void Tokenizer::ensure_bos(std::vector<Token>& tokens) const {
  if (!vocabulary_.add_bos || !vocabulary_.bos) return;
  const auto first = std::ranges::find_if(tokens, [&](Token token) {
    return token == vocabulary_.bos || !trim(piece(token, Controls::kAsTokens)).empty();
  });
  if (first == tokens.end() || *first != vocabulary_.bos) tokens.insert(tokens.begin(), *vocabulary_.bos);
}

std::vector<Token> Tokenizer::encode(std::string_view text, IsQuoted is_quoted, Index context, bool is_continuation,
                                     std::vector<Boundary>* boundaries) const {
  const size_t size = text.size();
  std::vector<Token> tokens;
  auto after = is_continuation ? Encoder::After::kText : Encoder::After::kNothing;
  for (size_t at = 0; at < text.size();) {
    const bool may_be_added = begins_added_token_[static_cast<unsigned char>(text[at])];
    const std::optional<Token> added = may_be_added ? longest_added_token(text.substr(at), is_quoted) : std::nullopt;
    if (!added) {
      ++at;
      continue;
    }
    const Vocabulary::Piece& piece = vocabulary_.pieces[*added];
    const std::string_view before = text.substr(0, at);
    encode_plain(piece.strips_left ? trim_right(before) : before, after, context, tokens);
    if (boundaries != nullptr) boundaries->push_back({size - text.size() + at, tokens.size()});
    tokens.push_back(*added);
    refuse_if_far_too_long(std::ssize(tokens), "", context);
    text.remove_prefix(at + piece.text.size());
    if (piece.strips_right) text = trim_left(text);
    if (!is_continuation) after = Encoder::After::kAddedToken;
    at = 0;
  }
  encode_plain(text, after, context, tokens);
  return tokens;
}

std::string Tokenizer::piece(Token token, Controls controls) const {
  if (!vocabulary_.has(token)) return "";
  const Vocabulary::Piece& piece = vocabulary_.pieces[token];
  if (piece.kind == Kind::kNormal || piece.kind == Kind::kByte) return encoder_->decode(piece);
  return piece.kind == Kind::kUserDefined || controls == Controls::kAsTokens ? piece.text : "";
}

std::string Tokenizer::decode(std::span<const Token> tokens, Controls controls) const {
  std::string text;
  bool prefixed = vocabulary_.space_prefix.at_start;
  for (const Token token : tokens) {
    const std::string bytes = piece(token, controls);
    const Kind kind = vocabulary_.has(token) ? vocabulary_.pieces[token].kind : Kind::kUnused;
    const bool is_plain = kind == Kind::kNormal || kind == Kind::kByte;
    text.append(bytes, is_plain && prefixed && bytes.starts_with(' ') ? 1 : 0);
    const bool is_leading_bos = token == vocabulary_.bos && text.size() == bytes.size();
    if (!is_leading_bos) prefixed = !is_plain && vocabulary_.space_prefix.after_added_token;
  }
  return text;
}

std::optional<Token> Tokenizer::longest_added_token(std::string_view text, IsQuoted is_quoted) const {
  std::optional<Token> longest;
  Index node = 0;
  bool quoted = false;
  for (const char& byte : text) {
    const auto edge = edges_.find(node * 256 + static_cast<unsigned char>(byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    const std::optional<Token> token = token_at_[node];
    quoted = quoted || is_quoted(byte);
    if (token && !(quoted && is_control(vocabulary_.pieces[*token].kind))) longest = token;
  }
  return longest;
}

void Tokenizer::encode_plain(std::string_view text, Encoder::After after, Index context,
                             std::vector<Token>& out) const {
  for (; !text.empty(); after = Encoder::After::kText) {
    const size_t valid = valid_utf8_prefix(text);
    refuse_if_far_too_long(std::ssize(out), text.substr(0, valid), context);
    valid > 0 ? encoder_->encode(text.substr(0, valid), after, out) : encoder_->encode_byte(text[0], out);
    text.remove_prefix(std::max<size_t>(valid, 1));
  }
}

// A text's size says too little, since normalizing may shrink it to nothing. So its tokens are counted, slice by slice.
// Each cut may add a few, for which the margin is ample.
void Tokenizer::refuse_if_far_too_long(Index tokens_before, std::string_view text, Index context) const {
  constexpr size_t kSliceBytes = 32768;
  constexpr Index kMarginTokens = 65536;
  if (context == kUnlimited) return;
  const Index most = context + context / 4 + kMarginTokens;
  std::vector<Token> tokens;
  for (Index count = tokens_before; count + std::ssize(text) > most; count += std::ssize(tokens)) {
    if (count > most) {
      throw Error(fmt::format("the prompt has far more tokens than the context of {} holds", context),
                  "shorten it, or raise the context size", ErrorCode::kContextLengthExceeded);
    }
    const size_t size = valid_utf8_prefix(text.substr(0, kSliceBytes));
    tokens.clear();
    encoder_->encode(text.substr(0, size), Encoder::After::kText, tokens);
    text.remove_prefix(size);
  }
}

}  // namespace tarn
