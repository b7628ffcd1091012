#include "models/io/gguf/gguf_model.h"

#include <algorithm>
#include <filesystem>

#include "core/error.h"
#include "core/strings.h"
#include "models/checkpoint/joined_tensors.h"
#include "models/checkpoint/mtp.h"
#include "models/io/common/wrong_file.h"
#include "models/io/gguf/gguf_config.h"
#include "models/text/tokenizer/encoder.h"
#include "models/text/tokenizer/pre_tokenizer.h"
#include "models/text/tokenizer/reasoning_tags.h"

namespace tarn {
namespace {

void add_all_shards(const GgufFile& first, Checkpoint& checkpoint) {
  const std::vector<std::string> paths = gguf_shards(first.mapping()->path());
  const Index count = std::max<Index>(first.integer("split.count").value_or(1), 1);
  if (count > 1 && count != std::ssize(paths)) {
    throw Error(fmt::format("this is one shard of {}", count),
                fmt::format("give the shards their names back, which end like -00001-of-{:05}.gguf", count));
  }
  const auto add = [&](const GgufFile& shard) {
    shard.add_tensors_to(checkpoint.tensors);
    checkpoint.storage.push_back(shard.mapping());
  };
  add(first);
  for (Index i = 1; i < count; ++i) {
    if (!std::filesystem::exists(paths[i]))
      throw Error(fmt::format("shard {} of {} is missing", i + 1, count), fmt::format("download {}", paths[i]));
    add(GgufFile(paths[i]));
  }
}

void arrange_tensors(Checkpoint& checkpoint) {
  split_joined_tensors(checkpoint);
  checkpoint.match_layers_to_tensors();
  for (auto& [name, tensor] : checkpoint.tensors)
    tensor.interleaved_rows = gguf_interleaved_rows(checkpoint.config, name);
}

void add_gguf_mtp(const TensorMap& tensors, Checkpoint& model) {
  Checkpoint mtp = empty_mtp_checkpoint(model);
  mtp.tensors = tensors;
  arrange_tensors(mtp);
  model.mtp = std::make_shared<const Checkpoint>(std::move(mtp));
}

// These are GGUF files too, and are often in the model's repository.
void refuse_non_model(const GgufFile& file) {
  if (file.text("adapter.type")) throw_adapter_as_model();
  if (file.text("general.architecture") == "clip" || file.text("general.type") == "mmproj")
    throw Error("this is a vision projector and not a language model", "give the larger file that came with it",
                ErrorCode::kNotAModel);
  if (file.text("general.type") == "imatrix")
    throw Error("this is an importance matrix and not a model", "give the larger file that came with it",
                ErrorCode::kNotAModel);
  const Index number = file.integer("split.no").value_or(0);
  if (number != 0)
    throw Error(fmt::format("this is shard {} of a model", number + 1), "give the first one", ErrorCode::kNotAModel);
}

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
  vocabulary.add_bos = file.integer("tokenizer.ggml.add_bos_token").value_or(vocabulary.add_bos ? 1 : 0) != 0;
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const std::optional<Token> id = token(role)) vocabulary.end_tokens.push_back(*id);
  }
  // Conversion keeps just one of a model's end tokens. The others are known by name.
  constexpr std::array kEnds = {
      "</s>",  "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>",       "<|eom_id|>", "<|im_end|>", "<|end|>",
      "<eos>", "<end_of_turn>", "<turn|>",         "<|tool_response>", "<|return|>", "<|call|>"};
  for (Token id = 0; vocabulary.has(id); ++id) {
    Vocabulary::Piece& piece = vocabulary.pieces[id];
    // Some files of Phi-3 and Gemma give theirs as text. "</s>" may really be that: it is a tag in HTML.
    const bool is_text = piece.kind == Vocabulary::Kind::kUserDefined || piece.kind == Vocabulary::Kind::kNormal;
    if (is_text && piece.text != "</s>" && (contains(kEnds, piece.text) || piece.text == "<start_of_turn>"))
      piece.kind = Vocabulary::Kind::kControl;
    if (piece.kind == Vocabulary::Kind::kControl && contains(kEnds, piece.text)) vocabulary.end_tokens.push_back(id);
  }
  // "<|end|>" ends Phi's answer, but only the reasoning of gpt-oss.
  const std::string_view closes = reasoning_tags_of(vocabulary).closes;
  std::erase_if(vocabulary.end_tokens, [&](Token id) { return vocabulary.pieces[id].text == closes; });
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

Checkpoint read_gguf_checkpoint(const std::string& path) {
  const GgufFile file(path);
  refuse_non_model(file);
  read_gguf_family(file);
  Checkpoint checkpoint;
  add_all_shards(file, checkpoint);
  checkpoint.config = read_gguf_config(file, checkpoint.tensors);
  const TensorMap mtp_tensors = take_mtp_tensors(file, checkpoint.config, checkpoint.tensors);
  arrange_tensors(checkpoint);
  if (!mtp_tensors.empty()) drop_mtp_on_error(checkpoint, [&] { add_gguf_mtp(mtp_tensors, checkpoint); });
  return checkpoint;
}

Index gguf_interleaved_rows(const ModelConfig& config, std::string_view tensor) {
  const bool is_q_or_k = tensor.find(".attn_q.") != std::string::npos || tensor.find(".attn_k.") != std::string::npos;
  return config.layout.gguf_interleaves_qk && is_q_or_k ? config.head_dim : 0;
}

Vocabulary read_gguf_vocabulary(const std::string& path) {
  const GgufFile file(path);
  refuse_non_model(file);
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

void check_gguf_header(const std::string& path) {
  const GgufFile file(path);
  if (file.integer("split.no").value_or(0) == 0) {
    refuse_non_model(file);
    read_gguf_family(file);
    read_gguf_vocabulary(path);
  }
  file.check_tensor_types();
}

std::vector<std::string> gguf_shards(const std::string& path) {
  constexpr std::string_view kEnding = "-00000-of-00000.gguf";
  const auto fits = [](char pattern, char c) { return pattern == '0' ? c >= '0' && c <= '9' : c == pattern; };
  const size_t stem = path.size() - std::min(path.size(), kEnding.size());
  if (!std::ranges::equal(kEnding, path.substr(stem), fits)) return {path};
  const int count = std::max(std::stoi(path.substr(stem + kEnding.find("of-") + 3)), 1);
  std::vector<std::string> paths;
  for (int i = 1; i <= count; ++i)
    paths.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", path.substr(0, stem), i, count));
  return paths;
}

}  // namespace tarn
