#include "models/io/gguf/gguf_export.h"

#include <algorithm>
#include <set>

#include "core/log.h"
#include "models/checkpoint/joined_tensors.h"
#include "models/checkpoint/mtp.h"
#include "models/io/gguf/gguf_config.h"
#include "models/io/gguf/gguf_generation_config.h"
#include "models/io/gguf/gguf_model.h"
#include "models/io/gguf/gguf_vocabulary.h"
#include "models/text/tokenizer/pre_tokenizer.h"
#include "ops/cpu/row_converter.h"

namespace tarn {
namespace {

// One for each row of the embedding, and no two alike.
void export_pieces(const Vocabulary& vocabulary, Index count, GgufHeader& header) {
  std::vector<std::string> texts;
  std::vector<std::int32_t> kinds;
  std::vector<float> scores;
  for (Index id = 0; id < count; ++id) {
    const Vocabulary::Piece piece = vocabulary.has(id) ? vocabulary.pieces[id] : Vocabulary::Piece();
    texts.push_back(piece.text.empty() ? fmt::format("[PAD{}]", id) : piece.text);
    kinds.push_back(static_cast<std::int32_t>(piece.kind));
    scores.push_back(piece.score);
  }
  header.set("tokenizer.ggml.tokens", texts);
  header.set("tokenizer.ggml.token_type", kinds);
  if (vocabulary.model == Vocabulary::Model::kSentencePiece) header.set("tokenizer.ggml.scores", scores);
}

void export_tokenizer(const Vocabulary& v, GgufHeader& header) {
  const bool is_bpe = v.model == Vocabulary::Model::kByteBpe;
  header.set("tokenizer.ggml.model", std::string_view(is_bpe ? "gpt2" : "llama"));
  header.set("tokenizer.ggml.add_bos_token", v.add_bos);
  bool is_exact = std::ranges::none_of(v.pieces, [](const auto& p) { return p.strips_left || p.strips_right; });
  if (is_bpe) {
    header.set("tokenizer.ggml.pre", v.pre_tokenizer->name);
    header.set("tokenizer.ggml.merges", v.merges);
    if (v.nfc && !v.pre_tokenizer->nfc) header.set(kGgufNfcKey, true);
    is_exact &= (v.nfc || !v.pre_tokenizer->nfc) && v.prefers_whole_words == v.pre_tokenizer->prefers_whole_words;
  } else {
    header.set("tokenizer.ggml.add_space_prefix", v.space_prefix.at_start);
    if (v.space_prefix.at_start && !v.space_prefix.even_before_a_space)
      header.set(kGgufPrependSchemeKey, std::string_view(v.space_prefix.after_added_token ? "always" : "first"));
  }
  if (!is_exact)
    log::warn("GGUF has no keys for some of this tokenizer's options, so a few texts will get other tokens");
}

std::set<std::string> joined_names(const Checkpoint& checkpoint) {
  std::set<std::string> names;
  for (const auto& [name, tensor] : checkpoint.tensors) names.insert(joined_name(checkpoint.config, name));
  return names;
}

void write_rows(const cpu::Context& context, const StoredTensor& source, DType type, Index interleaved_rows,
                FunctionRef<void(std::string_view)> sink) {
  const cpu::RowConverter converter(context, source, type);
  const Index row_bytes = bytes_of(type, source.cols);
  const Index run = std::max({interleaved_rows, source.interleaved_rows, Index{1}});
  const Index rows_at_once = std::min(round_up(ceil_div(4 * kMiB, source.row_bytes()), run), source.rows);
  const Buffer<std::byte> rows(context.memory, rows_at_once, row_bytes);
  for (Index first = 0; first < source.rows; first += rows_at_once) {
    const Index count = std::min(rows_at_once, source.rows - first);
    context.parallel_for(count, [&](Index row, int thread) {
      std::copy_n(converter.row(first + row, thread), row_bytes, rows.row(interleaved_index(row, interleaved_rows)));
    });
    source.release_rows(first, count);
    sink({reinterpret_cast<const char*>(rows.data()), static_cast<size_t>(count * row_bytes)});
  }
}

}  // namespace

GgufExport::GgufExport(Checkpoint checkpoint, const Vocabulary& vocabulary, const GenerationConfig& generation_config,
                       const QuantPreset& preset)
    : checkpoint_(std::move(checkpoint)) {
  export_config(checkpoint_, header_);
  header_.set("general.file_type", std::uint32_t{preset.gguf_code});
  header_.set("general.quantization_version", std::uint32_t{2});
  export_pieces(vocabulary, checkpoint_.config.vocab_size, header_);
  export_tokenizer(vocabulary, header_);
  export_generation_config(generation_config, vocabulary, header_);
  for (const std::string& name : joined_names(checkpoint_)) add_tensor(checkpoint_, name, name, preset);
  if (!checkpoint_.mtp) return;
  for (const std::string& name : joined_names(*checkpoint_.mtp))
    add_tensor(*checkpoint_.mtp, name, in_layer(checkpoint_.config.num_layers(), name), preset);
}

void GgufExport::add_tensor(const Checkpoint& source, const std::string& name, const std::string& name_in_file,
                            const QuantPreset& preset) {
  const ModelConfig& config = source.config;
  const std::vector<TensorPart> parts = parts_of(config, name);
  const Index cols = source.tensors.at(parts.front().name).cols;
  const DType type =
      cols == 1 || needs_full_precision(name) ? DType::kF32 : preset_type(source, parts.front().name, preset);
  Entry& entry = entries_.emplace_back(Entry{{}, type, gguf_interleaved_rows(config, name)});
  Index rows = 0;
  for (const TensorPart& part : parts) rows += entry.parts.emplace_back(source.tensors.at(part.name)).rows;
  const Index num_parts = std::ssize(parts);  // in a stack of experts, one for each
  if (name.ends_with("_exps.bias")) return header_.add_tensor(name_in_file, type, num_parts, rows / num_parts, 0);
  header_.add_tensor(name_in_file, type, rows, cols, name.ends_with("_exps.weight") ? num_parts : 0);
}

void GgufExport::write(const cpu::Context& context, FunctionRef<void(std::string_view bytes)> sink) const {
  sink(header_.bytes());
  for (const Entry& entry : entries_) {
    Index bytes = 0;
    for (const StoredTensor& part : entry.parts) {
      write_rows(context, part, entry.type, entry.interleaved_rows, sink);
      bytes += part.rows * bytes_of(entry.type, part.cols);
    }
    sink(std::string(round_up(bytes, kGgufAlignment) - bytes, '\0'));
  }
}

}  // namespace tarn
