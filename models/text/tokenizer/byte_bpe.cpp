#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <unordered_map>

#include "core/error.h"
#include "core/log.h"
#include "models/text/tokenizer/encoder.h"
#include "models/text/tokenizer/long_text.h"
#include "models/text/tokenizer/nfc.h"
#include "models/text/tokenizer/pre_tokenizer.h"

namespace tarn {
namespace {

constexpr Token kNoToken = -1;

// Vocabularies spell each byte as a visible character: itself where it is one, else the next from U+0100 on.
class ByteSpelling {
 public:
  ByteSpelling() {
    int next = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const int point = visible ? byte : next++;
      spelled_[byte] = point < 0x80
                           ? std::string{static_cast<char>(point)}
                           : std::string{static_cast<char>(0xC0 | point >> 6), static_cast<char>(0x80 | (point & 63))};
      bytes_[spelled_[byte]] = static_cast<char>(byte);
    }
  }

  std::string spell(std::string_view bytes) const {
    std::string text;
    for (const unsigned char byte : bytes) text += spelled_[byte];
    return text;
  }

  // A piece with any other character in it stands for itself.
  std::string read(const std::string& piece) const {
    std::string bytes;
    for (size_t at = 0, size = 0; at < piece.size(); at += size) {
      size = static_cast<unsigned char>(piece[at]) < 0x80 ? 1 : 2;
      const auto found = bytes_.find(piece.substr(at, size));
      if (found == bytes_.end()) return piece;
      bytes += found->second;
    }
    return bytes;
  }

 private:
  std::array<std::string, 256> spelled_;
  std::unordered_map<std::string, char> bytes_;
};

class ByteBpe final : public Encoder {
 public:
  explicit ByteBpe(const Vocabulary& vocabulary) : vocabulary_(vocabulary), splitter_(*vocabulary.pre_tokenizer) {
    ids_.reserve(vocabulary.pieces.size());
    for (Token id = 0; vocabulary.has(id); ++id) {
      const Vocabulary::Piece& piece = vocabulary.pieces[id];
      const bool is_text = piece.kind == Vocabulary::Kind::kNormal || piece.kind == Vocabulary::Kind::kUserDefined;
      if (is_text) ids_.emplace(piece.text, id);
    }
    for (int byte = 0; byte < 256; ++byte)
      byte_ids_[byte] = find(spelling_.spell(std::string{static_cast<char>(byte)}));

    merges_.reserve(vocabulary.merges.size());
    std::string joined;
    for (int rank = 0; const std::string_view merge : vocabulary.merges) {
      const size_t space = merge.find(' ', 1);
      if (space == std::string_view::npos)
        throw Error(fmt::format("merge {} of the vocabulary is no pair", rank), "download the model again");
      const std::string_view left = merge.substr(0, space);
      const std::string_view right = merge.substr(space + 1);
      const Token result = find(joined.assign(left).append(right));
      if (result != kNoToken) merges_.emplace(pair_key(find(left), find(right)), Merge{rank, result});
      ++rank;
    }
  }

  void encode(std::string_view text, After /*after*/, std::vector<Token>& out) const override {
    const std::string normal = vocabulary_.nfc ? to_nfc(text) : "";
    Workspace workspace;
    splitter_.split(vocabulary_.nfc ? normal : text, [&](std::string_view word) {
      if (word.size() > kMergeWindowBytes) return merge_long_word(word, workspace, out);
      const Token whole = vocabulary_.prefers_whole_words ? find(spelling_.spell(word)) : kNoToken;
      if (whole != kNoToken) return out.push_back(whole);
      merge_word(word, workspace, [&](Token token, size_t /*start*/) { out.push_back(token); });
    });
  }

  void encode_byte(unsigned char byte, std::vector<Token>& out) const override {
    if (has_byte(byte)) out.push_back(byte_ids_[byte]);
  }

  std::string decode(const Vocabulary::Piece& piece) const override { return spelling_.read(piece.text); }

 private:
  struct Merge {
    int rank;
    Token result;
  };
  // A word is a linked list of these. One that has been merged into its left neighbour has no token.
  struct Symbol {
    Token token;
    Index previous;
    Index next;
  };
  struct Workspace {
    std::vector<Symbol> symbols;
    std::vector<std::pair<int, Index>> heap;  // a merge's rank and its left symbol, the least on top
  };

  static std::uint64_t pair_key(Token left, Token right) {
    return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
  }

  Token find(std::string_view piece) const {
    const auto found = ids_.find(piece);
    return found == ids_.end() ? kNoToken : found->second;
  }

  // Some vocabularies lack the bytes that their training text did. Their own tokenizers leave those out too.
  bool has_byte(unsigned char byte) const {
    if (byte_ids_[byte] != kNoToken) return true;
    if (!warned_.exchange(true))
      log::warn("the vocabulary has no token for byte 0x{:02X}; such bytes are left out", byte);
    return false;
  }

  void merge_long_word(std::string_view word, Workspace& workspace, std::vector<Token>& out) const {
    std::string known;
    known.reserve(word.size());
    std::ranges::copy_if(word, std::back_inserter(known), [&](unsigned char byte) { return has_byte(byte); });
    const auto merge = [&](std::string_view window, std::vector<PlacedToken>& tokens) {
      merge_word(window, workspace, [&](Token token, size_t start) { tokens.push_back({token, start}); });
    };
    merge_in_windows(known, merge, out);
  }

  // A token's start does not count the bytes that are left out.
  void merge_word(std::string_view word, Workspace& workspace, FunctionRef<void(Token, size_t start)> on_token) const {
    std::vector<Symbol>& symbols = workspace.symbols;
    auto& heap = workspace.heap;
    symbols.clear();
    for (const unsigned char byte : word) {
      if (has_byte(byte)) symbols.push_back({byte_ids_[byte], std::ssize(symbols) - 1, std::ssize(symbols) + 1});
    }
    const Index end = std::ssize(symbols);
    const auto merge_at = [&](Index left) -> const Merge* {
      if (left < 0 || symbols[left].token == kNoToken || symbols[left].next == end) return nullptr;
      const auto found = merges_.find(pair_key(symbols[left].token, symbols[symbols[left].next].token));
      return found == merges_.end() ? nullptr : &found->second;
    };
    const auto consider = [&](Index left) {
      if (const Merge* merge = merge_at(left)) {
        heap.emplace_back(merge->rank, left);
        std::ranges::push_heap(heap, std::greater{});
      }
    };

    for (Index left = 0; left < end; ++left) consider(left);
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, std::greater{});
      const auto [rank, left] = heap.back();
      heap.pop_back();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;  // a neighbour has changed since
      Symbol& right = symbols[symbols[left].next];
      symbols[left].token = merge->result;
      symbols[left].next = right.next;
      if (right.next != end) symbols[right.next].previous = left;
      right.token = kNoToken;
      consider(symbols[left].previous);
      consider(left);
    }
    for (Index at = 0; at < end; at = symbols[at].next) on_token(symbols[at].token, at);
  }

  const Vocabulary& vocabulary_;
  WordSplitter splitter_;
  ByteSpelling spelling_;
  std::unordered_map<std::string_view, Token> ids_;  // without control tokens, so that no text can merge into one
  std::array<Token, 256> byte_ids_{};
  std::unordered_map<std::uint64_t, Merge> merges_;
  mutable std::atomic<bool> warned_ = false;
};

}  // namespace

std::unique_ptr<Encoder> make_byte_bpe(const Vocabulary& vocabulary) { return std::make_unique<ByteBpe>(vocabulary); }

}  // namespace tarn
