#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/basics.h"

namespace tarn {

struct PreTokenizer;

inline constexpr Index kMaxPieces = 1 << 20;
inline constexpr Index kMaxTokenBytes = 4096;  // at each place in a text, that much may have to be compared

// Everything that a file says about its tokenizer.
struct Vocabulary {
  enum class Model { kSentencePiece, kByteBpe };

  // Numbered as in GGUF and SentencePiece.
  enum class Kind { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  struct Piece {
    std::string text;  // as the file spells it
    Kind kind = Kind::kUnused;
    float score = 0;
    bool strips_left = false;  // an added token may swallow the spaces beside it
    bool strips_right = false;
  };

  // Where SentencePiece puts a space before the text.
  struct SpacePrefix {
    bool at_start = false;
    bool after_added_token = false;
    bool even_before_a_space = false;
  };

  Model model = Model::kByteBpe;
  std::vector<Piece> pieces;
  std::optional<Token> bos;
  bool add_bos = false;
  bool asks_for_eos = false;  // after every text, as in training; a prompt that ended so could not be continued
  std::vector<Token> end_tokens;

  // For byte-level BPE.
  std::vector<std::string> merges;  // "left right", by rank
  const PreTokenizer* pre_tokenizer = nullptr;
  bool nfc = false;
  bool prefers_whole_words = false;  // a word that is a piece is taken without merging

  // For SentencePiece.
  SpacePrefix space_prefix;
  std::string serialized_model;  // the library's own file, where there is one; it adds the prefix itself

  bool has(Index token) const { return token >= 0 && token < std::ssize(pieces); }
};

}  // namespace tarn
