#include <sentencepiece_processor.h>

#include <algorithm>
#include <array>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "models/text/tokenizer/encoder.h"
#include "models/text/tokenizer/long_text.h"
#include "models/text/tokenizer/protobuf.h"

namespace tarn {
namespace {

using Kind = Vocabulary::Kind;
using Message = protobuf::Writer;

constexpr std::string_view kSpace = "\u2581";

std::string byte_piece(int byte) { return fmt::format("<0x{:02X}>", byte); }

// The library sees only the normal pieces. All others get a name that no text can match, which also covers the empty
// and repeated pieces that it would refuse. After them come an unknown piece and the bytes: without those, it takes
// quadratic time on a run of characters that have no piece.
std::string serialize(const Vocabulary& vocabulary) {
  Message model;
  const auto add_piece = [&](std::string_view text, float score, Kind kind) {
    model.message(1, Message().text(1, text).real(2, score).number(3, static_cast<int>(kind)));
  };
  std::array<std::string, 256> byte_pieces;
  std::pmr::monotonic_buffer_resource nodes;  // a block for each piece would delay the start
  std::pmr::unordered_set<std::string_view> seen(vocabulary.pieces.size(), &nodes);
  for (int byte = 0; byte < 256; ++byte) seen.insert(byte_pieces[byte] = byte_piece(byte));
  for (Token id = 0; vocabulary.has(id); ++id) {
    const Vocabulary::Piece& piece = vocabulary.pieces[id];
    if (piece.kind == Kind::kNormal && !piece.text.empty() && !contains(piece.text, '\0') &&
        seen.insert(piece.text).second) {
      add_piece(piece.text, piece.score, Kind::kNormal);
    } else {
      add_piece(fmt::format("< {} >", id), 0, Kind::kControl);
    }
  }
  add_piece("< unknown >", 0, Kind::kUnknown);
  for (const std::string& piece : byte_pieces) add_piece(piece, 0, Kind::kByte);
  model.message(2, Message().number(3, 2).number(35, 1));  // BPE, with byte fallback
  // No normalization, no prefix of its own, and spaces are kept and escaped.
  return model.message(3, Message().text(1, "identity").number(3, 0).number(4, 0).number(5, 1)).bytes();
}

// A protobuf's later fields override its earlier ones. This is the normalizer's add_dummy_prefix.
std::string without_dummy_prefix(const std::string& serialized) {
  return serialized + Message().message(3, Message().number(3, 0)).bytes();
}

// Whether a file's model does nothing to a text but escape its spaces, perhaps put one first, and merge pairs. Llama's,
// Mistral's and Gemma's are such.
bool is_plain_bpe(std::string_view serialized) {
  using protobuf::read_bytes;
  using protobuf::read_number;
  const std::string trainer = read_bytes(serialized, 2);
  const std::string normalizer = read_bytes(serialized, 3);
  const bool is_bpe = read_number(trainer, 3) == 2U;
  const bool puts_spaces_last = read_number(trainer, 24).value_or(0) != 0;
  const bool maps_characters = !read_bytes(normalizer, 2).empty();
  const bool removes_spaces = read_number(normalizer, 4) != 0U;
  const bool escapes_spaces = read_number(normalizer, 5) != 0U;
  const bool tests_itself = !read_bytes(serialized, 4).empty();  // and would fail without its prefix
  return is_bpe && escapes_spaces && !puts_spaces_last && !maps_characters && !removes_spaces && !tests_itself;
}

void load(sentencepiece::SentencePieceProcessor& processor, const std::string& serialized) {
  const auto status = processor.LoadFromSerializedProto(serialized);
  if (!status.ok())
    throw Error(fmt::format("sentencepiece refuses the vocabulary ({})", status.message()), "download the model again");
}

class SentencePiece final : public Encoder {
 public:
  explicit SentencePiece(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
    const std::string& file = vocabulary.serialized_model;
    if (file.empty()) {
      load(processor_, serialize(vocabulary));
    } else {
      is_plain_bpe_ = is_plain_bpe(file);
      has_dummy_prefix_ = is_plain_bpe_ && protobuf::read_number(protobuf::read_bytes(file, 3), 3) != 0U;
      load(processor_, has_dummy_prefix_ ? without_dummy_prefix(file) : file);
      // The library splits an unused piece again after merging.
      for (int id = 0; is_plain_bpe_ && id < processor_.GetPieceSize(); ++id) is_plain_bpe_ = !processor_.IsUnused(id);
    }
    for (int byte = 0; byte < 256; ++byte) bytes_[byte_piece(byte)] = static_cast<unsigned char>(byte);
    for (Token id = 0; vocabulary.has(id); ++id) {
      const Vocabulary::Piece& piece = vocabulary.pieces[id];
      if (piece.kind == Kind::kUnknown && !unknown_) unknown_ = id;
      if (piece.kind == Kind::kByte && bytes_.contains(piece.text)) byte_ids_.emplace(bytes_.at(piece.text), id);
    }
  }

  void encode(std::string_view text, After after, std::vector<Token>& out) const override {
    const std::string prefix = wants_prefix(text, after) ? " " : "";
    std::vector<Token> ids;  // the library's
    if (is_plain_bpe_) {
      const auto merge = [&](std::string_view window, std::vector<PlacedToken>& tokens) { place(window, tokens); };
      merge_in_windows(replace_all(prefix + std::string(text), " ", kSpace), merge, ids);
    } else {
      for (const std::string& piece : pieces_of(prefix + std::string(text))) ids.push_back(processor_.PieceToId(piece));
    }
    bool follows_byte = false;
    for (const Token id : ids) {
      if (!processor_.IsByte(id)) {
        out.push_back(id);
      } else if (!byte_ids_.empty() || !follows_byte) {  // without bytes, a whole run is one unknown token
        encode_byte(bytes_.at(std::string(processor_.IdToPiece(id))), out);
      }
      follows_byte = processor_.IsByte(id);
    }
  }

  void encode_byte(unsigned char byte, std::vector<Token>& out) const override {
    const auto found = byte_ids_.find(byte);
    out.push_back(found == byte_ids_.end() ? unknown() : found->second);
  }

  std::string decode(const Vocabulary::Piece& piece) const override {
    if (piece.kind == Kind::kByte && bytes_.contains(piece.text)) return {static_cast<char>(bytes_.at(piece.text))};
    return replace_all(piece.text, kSpace, " ");
  }

 private:
  std::vector<std::string> pieces_of(std::string_view text) const {
    std::vector<std::string> pieces;
    const auto status = processor_.Encode(text, &pieces);
    if (!status.ok())
      throw Error(fmt::format("sentencepiece cannot encode the text ({})", status.message()),
                  "check the model's vocabulary");
    return pieces;
  }

  // The window's spaces are escaped already, so its pieces spell it exactly.
  void place(std::string_view window, std::vector<PlacedToken>& tokens) const {
    for (size_t at = 0; const std::string& piece : pieces_of(window.substr(0, valid_utf8_prefix(window)))) {
      const int id = processor_.PieceToId(piece);
      tokens.push_back({id, character_start(window, at)});
      at += processor_.IsByte(id) ? 1 : piece.size();
    }
  }

  bool wants_prefix(std::string_view text, After after) const {
    const Vocabulary::SpacePrefix& prefix = vocabulary_.space_prefix;
    if (!vocabulary_.serialized_model.empty()) return has_dummy_prefix_;
    if (after == After::kText) return false;
    if (!prefix.even_before_a_space && (text.starts_with(' ') || text.starts_with(kSpace))) return false;
    return after == After::kNothing ? prefix.at_start : prefix.after_added_token;
  }

  Token unknown() const {
    if (!unknown_)
      throw Error("the text has a character that the vocabulary cannot spell", "remove it, or use another model");
    return *unknown_;
  }

  const Vocabulary& vocabulary_;
  sentencepiece::SentencePieceProcessor processor_;
  bool is_plain_bpe_ = true;
  bool has_dummy_prefix_ = false;  // which is then added here, since a window must not get one
  std::unordered_map<std::string, unsigned char> bytes_;
  std::unordered_map<unsigned char, Token> byte_ids_;
  std::optional<Token> unknown_;
};

}  // namespace

std::unique_ptr<Encoder> make_sentence_piece(const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(vocabulary);
}

void score_by_merges(Vocabulary& vocabulary) {
  std::unordered_map<std::string, size_t> ranks;
  for (size_t rank = 0; rank < vocabulary.merges.size(); ++rank)
    ranks.emplace(replace_all(vocabulary.merges[rank], " ", ""), rank);
  for (Vocabulary::Piece& piece : vocabulary.pieces) {
    const auto found = ranks.find(piece.text);
    piece.score = -static_cast<float>(found == ranks.end() ? vocabulary.merges.size() : found->second);
    if (piece.text.size() == 6 && piece.text.starts_with("<0x") && piece.text.ends_with('>')) piece.kind = Kind::kByte;
  }
  vocabulary.merges.clear();
}

void remove_space_prefix(Vocabulary& vocabulary) {
  vocabulary.space_prefix = {};
  vocabulary.serialized_model = without_dummy_prefix(vocabulary.serialized_model);
}

Vocabulary parse_sentence_piece_model(std::string serialized) {
  sentencepiece::SentencePieceProcessor processor;
  load(processor, serialized);
  Vocabulary vocabulary;
  vocabulary.model = Vocabulary::Model::kSentencePiece;
  vocabulary.serialized_model = std::move(serialized);
  for (int id = 0; id < processor.GetPieceSize(); ++id) {
    Kind kind = Kind::kNormal;
    if (processor.IsUnknown(id)) kind = Kind::kUnknown;
    if (processor.IsControl(id)) kind = Kind::kControl;
    if (processor.IsByte(id)) kind = Kind::kByte;
    vocabulary.pieces.push_back({std::string(processor.IdToPiece(id)), kind, processor.GetScore(id)});
  }
  const std::vector<std::string> probe = processor.EncodeAsPieces("a");
  if (!probe.empty() && probe[0].starts_with(kSpace)) vocabulary.space_prefix = {true, true, true};
  if (processor.bos_id() >= 0) vocabulary.bos = processor.bos_id();
  if (processor.eos_id() >= 0) vocabulary.end_tokens = {processor.eos_id()};
  return vocabulary;
}

}  // namespace tarn
