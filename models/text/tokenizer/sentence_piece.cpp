#include <sentencepiece_processor.h>

#include <algorithm>
#include <array>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "core/strings.h"
#include "models/text/tokenizer/encoder.h"

namespace tarn {
namespace {

using Kind = Vocabulary::Kind;

constexpr std::string_view kSpace = "\u2581";

std::string byte_piece(int byte) { return fmt::format("<0x{:02X}>", byte); }

// Just enough of protobuf's wire format to write the library's ModelProto, whose header is not installed.
class Message {
 public:
  Message& number(int field, std::uint64_t value) { return varint(field << 3).varint(value); }
  Message& real(int field, float value) {
    return varint(field << 3 | 5).append({reinterpret_cast<const char*>(&value), sizeof value});
  }
  Message& text(int field, std::string_view value) { return varint(field << 3 | 2).varint(value.size()).append(value); }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }
  const std::string& bytes() const { return bytes_; }

 private:
  Message& varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }
  Message& append(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  std::string bytes_;
};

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

void load(sentencepiece::SentencePieceProcessor& processor, const std::string& serialized) {
  const auto status = processor.LoadFromSerializedProto(serialized);
  if (!status.ok())
    throw Error(fmt::format("sentencepiece refuses the vocabulary ({})", status.message()), "download the model again");
}

class SentencePiece final : public Encoder {
 public:
  explicit SentencePiece(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
    load(processor_, vocabulary.serialized_model.empty() ? serialize(vocabulary) : vocabulary.serialized_model);
    for (int byte = 0; byte < 256; ++byte) bytes_[byte_piece(byte)] = static_cast<unsigned char>(byte);
    for (Token id = 0; vocabulary.has(id); ++id) {
      const Vocabulary::Piece& piece = vocabulary.pieces[id];
      if (piece.kind == Kind::kUnknown && !unknown_) unknown_ = id;
      if (piece.kind == Kind::kByte && bytes_.contains(piece.text)) byte_ids_.emplace(bytes_.at(piece.text), id);
    }
  }

  void encode(std::string_view text, After after, std::vector<Token>& out) const override {
    const std::string prefixed = std::string(wants_prefix(text, after) ? " " : "").append(text);
    std::vector<std::string> pieces;
    const auto status = processor_.Encode(prefixed, &pieces);
    if (!status.ok())
      throw Error(fmt::format("sentencepiece cannot encode the text ({})", status.message()),
                  "check the model's vocabulary");
    bool follows_byte = false;
    for (const std::string& piece : pieces) {
      const int id = processor_.PieceToId(piece);
      if (!processor_.IsByte(id)) {
        out.push_back(id);
      } else if (!byte_ids_.empty() || !follows_byte) {  // without bytes, a whole run is one unknown token
        encode_byte(bytes_.at(piece), out);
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
  bool wants_prefix(std::string_view text, After after) const {
    const Vocabulary::SpacePrefix& prefix = vocabulary_.space_prefix;
    if (!vocabulary_.serialized_model.empty() || after == After::kText) return false;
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
  // A protobuf's later fields override its earlier ones. This is the normalizer's add_dummy_prefix.
  vocabulary.serialized_model += Message().message(3, Message().number(3, 0)).bytes();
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
