#pragma once

#include <array>
#include <span>
#include <unordered_map>

#include "core/function_ref.h"
#include "models/text/tokenizer/encoder.h"
#include "models/text/tokenizer/reasoning_tags.h"

namespace tarn {

// Byte-level BPE or SentencePiece, with added tokens, in near-linear time. Any number of threads may use it at once.
class Tokenizer {
 public:
  // Whether control tokens, such as <|im_end|>, are read from text and written to it.
  enum class Controls { kAsText, kAsTokens };

  // Where an added token begins. Nothing before it affects the tokens from there on.
  struct Boundary {
    size_t byte;
    size_t token;
  };

  // For incremental tokenization: the last text that was encoded, whose start a chat's next prompt repeats.
  struct Memo {
    std::string text;
    std::vector<bool> is_quoted;
    std::vector<Token> tokens;
    std::vector<Boundary> boundaries;
  };

  explicit Tokenizer(Vocabulary vocabulary);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const ReasoningTags& reasoning_tags() const { return reasoning_tags_; }

  // Takes any bytes. With `bos`, the result starts with BOS, once, if the vocabulary asks for that.
  //
  // If the text has far more tokens than `context`, this throws kContextLengthExceeded as soon as that is plain. Any
  // other gets all its tokens, so the caller must still compare their number.
  std::vector<Token> encode(std::string_view text, Controls controls, bool bos, Index context = kUnlimited) const;

  // For a jinja::Rendering, which flags the bytes that came from a user. Those are never part of a control token.
  std::vector<Token> encode_quoting(std::string_view text, const std::vector<bool>& is_quoted,
                                    Index context = kUnlimited) const;
  // Gives the same tokens, but takes those of a shared beginning from `memo`, which then holds this text.
  std::vector<Token> encode_quoting(std::string_view text, const std::vector<bool>& is_quoted, Index context,
                                    Memo& memo) const;

  // For text that a model would write in the midst of an answer: with control tokens, and no space put before any part.
  std::vector<Token> encode_continuation(std::string_view text) const;

  // Puts BOS first if the vocabulary asks for that, unless it is there already, perhaps after white space.
  void ensure_bos(std::vector<Token>& tokens) const;

  // A token's bytes, which may be part of a character. A token beyond the vocabulary, as a padded model has, has none.
  std::string piece(Token token, Controls controls) const;

  // The inverse of encode().
  std::string decode(std::span<const Token> tokens, Controls controls) const;

 private:
  using IsQuoted = FunctionRef<bool(const char& byte)>;

  std::vector<Token> encode(std::string_view text, IsQuoted is_quoted, Index context, bool is_continuation = false,
                            std::vector<Boundary>* boundaries = nullptr) const;
  std::optional<Token> longest_added_token(std::string_view text, IsQuoted is_quoted) const;
  void encode_plain(std::string_view text, Encoder::After after, Index context, std::vector<Token>& out) const;
  void refuse_if_far_too_long(Index tokens_before, std::string_view text, Index context) const;

  Vocabulary vocabulary_;
  const ReasoningTags& reasoning_tags_ = reasoning_tags_of(vocabulary_);
  std::unique_ptr<Encoder> encoder_;

  // A trie of the added tokens, which are matched before anything else. Node 0 is the root.
  std::unordered_map<Index, Index> edges_;  // node * 256 + byte → node
  std::vector<std::optional<Token>> token_at_{1};
  std::array<bool, 256> begins_added_token_{};  // by byte; it spares most a look-up
  size_t longest_added_bytes_ = 0;
};

}  // namespace tarn
