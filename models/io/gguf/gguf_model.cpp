#include "models/io/gguf/gguf_model.h"

#include <algorithm>
#include <filesystem>

#include "core/error.h"
#include "core/strings.h"
#include "models/checkpoint/joined_tensors.h"
#include "models/checkpoint/mtp.h"
#include "models/io/common/wrong_file.h"
#include "models/io/gguf/gguf_config.h"
#include "models/io/gguf/gguf_vocabulary.h"
#include "models/io/gguf/ollama_compat.h"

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

// Early files of Mixtral have a tensor for each expert, such as "blk.0.ffn_up.7.weight".
void rename_single_experts(TensorMap& tensors) {
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    const std::vector<std::string_view> parts = split(name, '.');
    const bool is_expert =
        parts.size() == 5 && layer_of(name) && parts[2].starts_with("ffn_") && number_in<Index>(parts[3]);
    const std::string usual =
        is_expert ? fmt::format("blk.{}.experts.{}.{}.{}", parts[1], parts[3], parts[2], parts[4]) : name;
    if (!tensors.emplace(usual, std::move(tensor)).second)
      throw Error(fmt::format("the tensor {} occurs twice", usual), "download or convert the model again");
  }
}

void arrange_tensors(Checkpoint& checkpoint) {
  rename_single_experts(checkpoint.tensors);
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

}  // namespace

Checkpoint read_gguf_checkpoint(const std::string& path) {
  const GgufFile file = open_in_usual_layout(path);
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
  const GgufFile file = open_in_usual_layout(path);
  refuse_non_model(file);
  return read_gguf_vocabulary(file);
}

void check_gguf_header(const std::string& path) {
  const GgufFile file = open_in_usual_layout(path);
  if (file.integer("split.no").value_or(0) == 0) {
    refuse_non_model(file);
    read_gguf_family(file);
    read_gguf_vocabulary(file);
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
