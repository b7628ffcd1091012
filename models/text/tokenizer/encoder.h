#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

// The part of a tokenizer that differs between kinds of vocabulary.
class Encoder {
 public:
  // What came before a stretch of text.
  enum class After { kNothing, kAddedToken, kText };

  virtual ~Encoder() = default;

  // `text` is valid UTF-8, not empty, and holds no added token.
  virtual void encode(std::string_view text, After after, std::vector<Token>& out) const = 0;
  // For a byte that is no part of a character.
  virtual void encode_byte(unsigned char byte, std::vector<Token>& out) const = 0;
  // The bytes that a normal or a byte piece stands for.
  virtual std::string decode(const Vocabulary::Piece& piece) const = 0;
};

// The vocabulary must outlive its encoder.
std::unique_ptr<Encoder> make_byte_bpe(const Vocabulary& vocabulary);
std::unique_ptr<Encoder> make_sentence_piece(const Vocabulary& vocabulary);

// For a SentencePiece vocabulary that has merges in place of scores.
void score_by_merges(Vocabulary& vocabulary);

// The pieces of a tokenizer.model file.
Vocabulary parse_sentence_piece_model(std::string serialized);
// For a vocabulary that came from there.
void remove_space_prefix(Vocabulary& vocabulary);

}  // namespace tarn
