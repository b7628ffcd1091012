#include <algorithm>

#include "core/strings.h"
#include "models/io/common/json_file.h"
#include "models/io/common/wrong_file.h"
#include "models/io/hf/hf_model.h"
#include "models/text/tokenizer/encoder.h"
#include "models/text/tokenizer/end_tokens.h"
#include "models/text/tokenizer/pre_tokenizer.h"

namespace tarn {
namespace {

using Kind = Vocabulary::Kind;
using Steps = std::vector<const Json*>;

std::string type_of(const Json& step) { return field<std::string>(step, "type"); }

Error unsupported(std::string_view stage, const Json& step) {
  return Error(fmt::format("the {} {:.200} is not supported", stage, step.dump()),
               "use a model with another tokenizer");
}

// A stage of the pipeline is nothing, one step, or a sequence that lists its steps under `list`.
Steps steps_of(const Json& stage, std::string_view list) {
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  Steps steps;
  for (const Json& step : member(stage, list)) std::ranges::copy(steps_of(step, list), std::back_inserter(steps));
  return steps;
}

Vocabulary::Piece& piece_at(Vocabulary& vocabulary, Index id) {
  if (id < 0 || id >= kMaxPieces)
    throw Error(fmt::format("the token id {} cannot be right", id), "download the model again");
  if (!vocabulary.has(id)) vocabulary.pieces.resize(id + 1);
  return vocabulary.pieces[id];
}

std::optional<Token> find_piece(const Vocabulary& vocabulary, const Json& text) {
  const Json& content = text.is_object() ? member(text, "content") : text;
  if (!content.is_string()) return {};
  const auto found = std::ranges::find(vocabulary.pieces, content.get<std::string>(), &Vocabulary::Piece::text);
  if (found == vocabulary.pieces.end()) return {};
  return static_cast<Token>(found - vocabulary.pieces.begin());
}

void add_token(Vocabulary& vocabulary, Index id, const Json& token) {
  if (field<bool>(token, "single_word", false)) throw unsupported("added token", token);
  Vocabulary::Piece& piece = piece_at(vocabulary, id);
  piece.text = field<std::string>(token, "content");
  const bool is_special = field<bool>(token, "special", false);
  // Gemma lists its runs of spaces as added tokens too, but it is merges that make them.
  const bool is_merged = vocabulary.model == Vocabulary::Model::kSentencePiece && piece.kind == Kind::kNormal &&
                         !is_special && piece.text.find("\u2581") != std::string::npos;
  if (piece.kind != Kind::kUnknown && !is_merged) piece.kind = is_special ? Kind::kControl : Kind::kUserDefined;
  piece.strips_left = field<bool>(token, "lstrip", false);
  piece.strips_right = field<bool>(token, "rstrip", false);
}

void read_bpe_model(const Json& model, Vocabulary& vocabulary) {
  const auto type = field<std::string>(model, "type", "BPE");
  if (type != "BPE") throw unsupported("tokenizer model", type);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field<std::string>(model, affix, "").empty()) throw unsupported("tokenizer option", affix);
  }
  if (field<double>(model, "dropout", 0) != 0) throw unsupported("tokenizer option", "dropout");
  if (!member(model, "vocab").is_object()) throw Error("there is no vocabulary in it", "download it again");
  for (const auto& [text, id] : member(model, "vocab").items()) {
    piece_at(vocabulary, value_as<Index>(id, text)) = {text, Kind::kNormal};
  }
  for (const Json& merge : member(model, "merges")) {
    const auto part = [](const Json& text) { return value_as<std::string>(text, "merges"); };
    vocabulary.merges.push_back(merge.is_array() && merge.size() == 2 ? part(merge[0]) + ' ' + part(merge[1])
                                                                      : part(merge));
  }
  vocabulary.prefers_whole_words = field<bool>(model, "ignore_merges", false);
}

// The known patterns leave nothing between their matches, so removing that is the same as isolating them.
bool keeps_matches(const Json& split) {
  return member(split, "behavior") == (member(split, "invert") == true ? "Removed" : "Isolated");
}

// Understands an optional split of digits, and then one pattern: ByteLevel's own, or a Split's.
const PreTokenizer& match_pre_tokenizer(const Steps& steps, bool prefers_whole_words) {
  bool isolates_digits = false;
  std::string pattern;
  for (const Json* step : steps) {
    const std::string type = type_of(*step);
    const bool is_bytes = type == "ByteLevel" && step == steps.back() && !field<bool>(*step, "add_prefix_space", true);
    if (type == "Digits" && pattern.empty() && field<bool>(*step, "individual_digits")) {
      isolates_digits = true;
    } else if (type == "Split" && pattern.empty() && keeps_matches(*step)) {
      pattern = field<std::string>(member(*step, "pattern"), "Regex", "(plain text)");
    } else if (is_bytes && field<bool>(*step, "use_regex", true) == pattern.empty()) {
      if (pattern.empty()) pattern = pre_tokenizers().front().pattern;
    } else {
      throw unsupported("pre-tokenizer", *step);
    }
  }
  const PreTokenizer* best = nullptr;
  for (const PreTokenizer& known : pre_tokenizers()) {
    if (known.pattern != pattern || known.isolates_digits != isolates_digits) continue;
    if (known.prefers_whole_words == prefers_whole_words) return known;  // then its name says all, in a GGUF
    best = best == nullptr ? &known : best;
  }
  if (best == nullptr) throw unsupported("pre-tokenizer", pattern);
  return *best;
}

void describe_byte_bpe(const Steps& normalizers, const Steps& pre_tokenizers, Vocabulary& vocabulary) {
  for (const Json* step : normalizers) {
    if (type_of(*step) != "NFC") throw unsupported("normalizer", *step);
    vocabulary.nfc = true;
  }
  vocabulary.pre_tokenizer = &match_pre_tokenizer(pre_tokenizers, vocabulary.prefers_whole_words);
}

void describe_sentence_piece(const Steps& normalizers, const Steps& pre_tokenizers, Vocabulary& vocabulary) {
  const Json space = "\u2581";
  vocabulary.model = Vocabulary::Model::kSentencePiece;
  for (const Json* step : normalizers) {
    if (type_of(*step) == "Prepend" && member(*step, "prepend") == space) {
      vocabulary.space_prefix = {true, true, true};
    } else if (member(member(*step, "pattern"), "String") != " " || member(*step, "content") != space) {
      throw unsupported("normalizer", *step);
    }
  }
  for (const Json* step : pre_tokenizers) {
    // Gemma's splits at spaces, of which the normalizer has left none.
    if (type_of(*step) == "Split" && member(member(*step, "pattern"), "String") == " " && !normalizers.empty())
      continue;
    if (type_of(*step) != "Metaspace" || member(*step, "replacement") != space || field<bool>(*step, "split", true)) {
      throw unsupported("pre-tokenizer", *step);
    }
    const auto scheme = field<std::string>(*step, "prepend_scheme", "always");
    if (!vocabulary.space_prefix.at_start) vocabulary.space_prefix = {scheme != "never", scheme == "always", false};
  }
  score_by_merges(vocabulary);
}

// BOS is whatever it puts before a single text, and EOS whatever it puts after.
void read_post_processor(const Json& step, Vocabulary& vocabulary) {
  if (type_of(step) == "ByteLevel") return;  // it changes only offsets
  const Json& layout = member(step, "single");
  const auto text =
      std::find_if(layout.begin(), layout.end(), [](const Json& part) { return part.contains("Sequence"); });
  if (!layout.is_array() || text == layout.end() || text - layout.begin() > 1)
    throw unsupported("post-processor", step);
  vocabulary.bos = find_piece(vocabulary, member(member(layout.front(), "SpecialToken"), "id"));
  vocabulary.asks_for_eos = text + 1 != layout.end();
}

Vocabulary parse_tokenizer_json(const Json& json) {
  Vocabulary vocabulary;
  const Json& model = member(json, "model");
  read_bpe_model(model, vocabulary);
  const Steps normalizers = steps_of(member(json, "normalizer"), "normalizers");
  const Steps pre_tokenizers = steps_of(member(json, "pre_tokenizer"), "pretokenizers");
  if (!pre_tokenizers.empty() && type_of(*pre_tokenizers.back()) == "ByteLevel") {
    describe_byte_bpe(normalizers, pre_tokenizers, vocabulary);
  } else {
    describe_sentence_piece(normalizers, pre_tokenizers, vocabulary);
    if (const auto unknown = find_piece(vocabulary, member(model, "unk_token")))
      vocabulary.pieces[*unknown].kind = Kind::kUnknown;
  }
  for (const Json& token : member(json, "added_tokens")) add_token(vocabulary, field<Index>(token, "id"), token);
  for (const Json* step : steps_of(member(json, "post_processor"), "processors"))
    read_post_processor(*step, vocabulary);
  vocabulary.add_bos = vocabulary.bos.has_value();
  return vocabulary;
}

void add_listed_tokens(const Json& settings, bool only_missing, Vocabulary& vocabulary) {
  for (const auto& [key, token] : member(settings, "added_tokens_decoder").items()) {
    const auto id = value_as<Index>(parse_json(key), "added_tokens_decoder");
    if (!only_missing || piece_at(vocabulary, id).text.empty()) add_token(vocabulary, id, token);
  }
}

Vocabulary read_tokenizer_model(const std::filesystem::path& path, const Json& settings) {
  const MappedFile file(path);
  refuse_failed_download(file);
  Vocabulary vocabulary = at_place(file.path(), [&] { return parse_sentence_piece_model(std::string(file.text())); });
  add_listed_tokens(settings, /*only_missing=*/false, vocabulary);
  vocabulary.add_bos = field<bool>(settings, "add_bos_token", true);
  if (member(settings, "add_prefix_space") == false) remove_space_prefix(vocabulary);
  return vocabulary;
}

Vocabulary read_tokenizer(const std::filesystem::path& folder, const Json& settings) {
  if (const std::filesystem::path path = folder / "tokenizer.json"; std::filesystem::exists(path)) {
    const Json json = read_json(path);
    Vocabulary vocabulary = at_place(path.string(), [&] { return parse_tokenizer_json(json); });
    add_listed_tokens(settings, /*only_missing=*/true, vocabulary);
    return vocabulary;
  }
  return read_tokenizer_model(folder / "tokenizer.model", settings);
}

}  // namespace

bool has_hf_vocabulary(const std::filesystem::path& folder) {
  return std::filesystem::exists(folder / "tokenizer.json") || std::filesystem::exists(folder / "tokenizer.model");
}

Vocabulary read_hf_vocabulary(const std::filesystem::path& folder) {
  if (!has_hf_vocabulary(folder))
    throw Error("the folder has no tokenizer.json or tokenizer.model", "download one of them");
  const Json settings = read_optional_json(folder / "tokenizer_config.json");
  Vocabulary vocabulary = read_tokenizer(folder, settings);
  if (!vocabulary.bos) vocabulary.bos = find_piece(vocabulary, member(settings, "bos_token"));
  if (member(settings, "add_bos_token") == true) vocabulary.add_bos = true;  // some models ask for it only here
  if (member(settings, "add_eos_token") == true) vocabulary.asks_for_eos = true;
  if (const auto eos = find_piece(vocabulary, member(settings, "eos_token"))) vocabulary.end_tokens.push_back(*eos);
  for (const char* name : {"config.json", "generation_config.json"}) {
    const Json config = read_optional_json(folder / name);
    for (const Json* level : {&config, &member(config, "text_config")}) {
      // One id or a list: iterating over a single value yields it.
      for (const Json& value : member(*level, "eos_token_id")) {
        const auto id = value_as<Index>(value, "eos_token_id");
        if (vocabulary.has(id)) vocabulary.end_tokens.push_back(static_cast<Token>(id));
      }
    }
  }
  complete_end_tokens(vocabulary);
  return vocabulary;
}

}  // namespace tarn
