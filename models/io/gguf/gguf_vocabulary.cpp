#include "models/io/gguf/gguf_vocabulary.h"

#include <algorithm>

#include "core/error.h"
#include "models/families/family.h"
#include "models/text/tokenizer/encoder.h"
#include "models/text/tokenizer/end_tokens.h"
#include "models/text/tokenizer/pre_tokenizer.h"

namespace tarn {
namespace {

std::vector<Vocabulary::Piece> read_pieces(const GgufFile& file) {
  const std::vector<std::string_view> texts = file.texts("tokenizer.ggml.tokens");
  std::vector<double> scores = file.numbers("tokenizer.ggml.scores");
  std::vector<double> kinds = file.numbers("tokenizer.ggml.token_type");
  if (scores.empty()) scores.resize(texts.size(), 0);
  if (kinds.empty()) kinds.resize(texts.size(), static_cast<int>(Vocabulary::Kind::kNormal));
  if (texts.empty() || scores.size() != texts.size() || kinds.size() != texts.size()) {
    throw Error(
        fmt::format("the vocabulary has {} tokens, {} scores and {} types", texts.size(), scores.size(), kinds.size()),
        "download or convert the model again");
  }
  std::vector<Vocabulary::Piece> pieces;
  pieces.reserve(texts.size());
  for (size_t id = 0; id < texts.size(); ++id) {
    const bool is_known = kinds[id] >= 1 && kinds[id] <= static_cast<int>(Vocabulary::Kind::kByte);
    const auto kind = is_known ? static_cast<Vocabulary::Kind>(static_cast<int>(kinds[id])) : Vocabulary::Kind::kUnused;
    pieces.push_back({std::string(texts[id]), kind, static_cast<float>(scores[id])});
  }
  return pieces;
}

std::vector<std::string> read_merges(const GgufFile& file) {
  const std::vector<std::string_view> merges = file.texts("tokenizer.ggml.merges");
  if (merges.empty()) throw Error("the vocabulary has no merges", "convert the model again");
  return {merges.begin(), merges.end()};
}

void read_byte_bpe(const GgufFile& file, Vocabulary& vocabulary) {
  const std::string_view name = file.text("tokenizer.ggml.pre").value_or("(none named)");
  const auto known = pre_tokenizers();
  const auto found = std::ranges::find(known, name, &PreTokenizer::name);
  if (found == known.end()) {
    throw Error(fmt::format("the pre-tokenizer '{:.80}' is not supported", name),
                fmt::format("use a model with one of these: {}", list_names(known, &PreTokenizer::name)));
  }
  vocabulary.pre_tokenizer = &*found;
  vocabulary.nfc = found->nfc;
  vocabulary.prefers_whole_words = found->prefers_whole_words;
  vocabulary.add_bos = found->add_bos;
  vocabulary.merges = read_merges(file);
}

void read_special_tokens(const GgufFile& file, Vocabulary& vocabulary) {
  const auto token = [&](std::string_view role) -> std::optional<Token> {
    const std::optional<Index> id = file.integer(fmt::format("tokenizer.ggml.{}_token_id", role));
    if (id && vocabulary.has(*id)) return static_cast<Token>(*id);
    return {};
  };
  vocabulary.bos = token("bos");
  if (!vocabulary.bos && vocabulary.model == Vocabulary::Model::kSentencePiece && vocabulary.has(1)) vocabulary.bos = 1;
  vocabulary.asks_for_eos = file.integer("tokenizer.ggml.add_eos_token").value_or(0) != 0;
  vocabulary.add_bos = file.integer("tokenizer.ggml.add_bos_token").value_or(vocabulary.add_bos ? 1 : 0) != 0;
  for (const char* role : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const std::optional<Token> id = token(role)) vocabulary.end_tokens.push_back(*id);
  }
  for (const double id : file.numbers("tokenizer.ggml.eos_token_ids")) {
    if (id >= 0 && id < static_cast<double>(vocabulary.pieces.size()))
      vocabulary.end_tokens.push_back(static_cast<Token>(id));
  }
  for (Vocabulary::Piece& piece : vocabulary.pieces) {
    // Some files of Phi-3 and Gemma give theirs as text. "</s>" may really be that: it is a tag in HTML.
    const bool is_text = piece.kind == Vocabulary::Kind::kUserDefined || piece.kind == Vocabulary::Kind::kNormal;
    if (is_text && piece.text != "</s>" && (names_end_of_turn(piece.text) || piece.text == "<start_of_turn>"))
      piece.kind = Vocabulary::Kind::kControl;
  }
  complete_end_tokens(vocabulary);
}

[[noreturn]] void refuse_tokenizer_key(std::string_view key) {
  throw Error(fmt::format("the key {} changes the text in a way that is not supported", key),
              "use a model with another tokenizer");
}

// What is done to a text before it is cut up. A key that is false or empty leaves that to the other keys.
void read_normalizer(const GgufFile& file, Vocabulary& vocabulary) {
  const auto is_set = [&](std::string_view key) { return file.integer(key).value_or(0) != 0; };
  for (const char* key : {"tokenizer.ggml.normalizer.lowercase", "tokenizer.ggml.normalizer.strip_accents",
                          "tokenizer.ggml.remove_extra_whitespaces"}) {
    if (is_set(key)) refuse_tokenizer_key(key);
  }
  if (constexpr const char* kMap = "tokenizer.ggml.precompiled_charsmap"; !file.numbers(kMap).empty())
    refuse_tokenizer_key(kMap);

  const bool is_bpe = vocabulary.model == Vocabulary::Model::kByteBpe;
  if (is_set(kGgufNfcKey) && !is_bpe) refuse_tokenizer_key(kGgufNfcKey);
  vocabulary.nfc = vocabulary.nfc || is_set(kGgufNfcKey);

  const std::optional<std::string_view> scheme = file.text(kGgufPrependSchemeKey);
  if (scheme == "never") {
    vocabulary.space_prefix = {};
  } else if (!is_bpe && (scheme == "first" || scheme == "always")) {
    vocabulary.space_prefix = {true, scheme == "always", false};
  } else if (scheme) {
    refuse_tokenizer_key(kGgufPrependSchemeKey);
  }
}

// The vocabulary can be read even if the architecture is unknown.
bool strips_after_added_tokens(const GgufFile& file) {
  const Family* family = try_find_family(file.text("general.architecture").value_or(""));
  return family != nullptr && family->gguf_strips_after_added_tokens;
}

void strip_after_added_tokens(Vocabulary& vocabulary) {
  for (Vocabulary::Piece& piece : vocabulary.pieces) {
    const bool is_added = piece.kind == Vocabulary::Kind::kControl || piece.kind == Vocabulary::Kind::kUserDefined;
    piece.strips_right = is_added && piece.text != "<s>" && piece.text != "<|endoftext|>";
  }
}

}  // namespace

Vocabulary read_gguf_vocabulary(const GgufFile& file) {
  const std::string_view model = required(file.text("tokenizer.ggml.model"), "tokenizer.ggml.model");
  Vocabulary vocabulary;
  if (model == "gpt2") {
    read_byte_bpe(file, vocabulary);
  } else if (model == "llama" || model == "gemma4") {
    const bool prefixed = model == "llama" && file.integer("tokenizer.ggml.add_space_prefix").value_or(1) != 0;
    vocabulary.model = Vocabulary::Model::kSentencePiece;
    vocabulary.space_prefix = {prefixed, prefixed, true};
    vocabulary.add_bos = true;
  } else {
    throw Error(fmt::format("the tokenizer '{:.80}' is not supported", model),
                "use a model with SentencePiece or byte-level BPE");
  }
  read_normalizer(file, vocabulary);
  vocabulary.pieces = read_pieces(file);
  read_special_tokens(file, vocabulary);
  if (model == "gemma4") {
    vocabulary.merges = read_merges(file);
    score_by_merges(vocabulary);
    vocabulary.add_bos = true;  // early files say otherwise, and the model does badly without it
  }
  if (model == "llama" && strips_after_added_tokens(file)) strip_after_added_tokens(vocabulary);
  return vocabulary;
}

}  // namespace tarn
