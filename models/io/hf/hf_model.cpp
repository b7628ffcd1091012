#include "models/io/hf/hf_model.h"

#include <cstring>

#include "core/portable_math.h"
#include "models/checkpoint/joined_tensors.h"
#include "models/checkpoint/mtp.h"
#include "models/families/family.h"
#include "models/io/common/wrong_file.h"
#include "models/io/hf/hf_tensors.h"

namespace tarn {
namespace {

void add_tensors(const Safetensors& stored, Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config;
  const FileLayout& layout = config.layout;
  for (auto [hf_name, tensor] : stored.floats) {
    const std::optional<std::string> name = gguf_name(hf_name, layout);
    if (!name) continue;
    if (layout.hf_norm_offset != 0 && name->ends_with("norm.weight") && !name->ends_with(".ssm_norm.weight"))
      checkpoint.transform_vector(tensor, [&](float weight) { return weight + layout.hf_norm_offset; });
    if (name->ends_with(".ssm_a"))
      checkpoint.transform_vector(tensor,
                                  [](float logarithm) { return -static_cast<float>(portable::exp(logarithm)); });
    checkpoint.tensors.emplace(*name, with_rows_in_order(config, *name, with_cols_in_order(config, *name, tensor)));
  }
  std::map<std::string, ByteTensor> packed;
  for (const auto& [name, tensor] : stored.packed) packed.emplace(gguf_name(name, layout).value_or(""), tensor);
  layout.hf_transposes_experts ? unstack_experts(checkpoint, packed) : unstack_experts_if_transposed(checkpoint);
  split_joined_tensors(checkpoint);
  checkpoint.match_layers_to_tensors();
}

// The tensors decide, since config.json may name a layer that a fine-tune has left out.
void add_hf_mtp(const Safetensors& stored, Checkpoint& model) {
  const Safetensors renamed = {mtp_as_first_layer(stored.floats), {}};
  if (renamed.floats.empty()) return;
  Checkpoint mtp = empty_mtp_checkpoint(model);
  add_tensors(renamed, mtp);
  model.mtp = std::make_shared<const Checkpoint>(std::move(mtp));
}

bool have_same_bytes(const StoredTensor& a, const StoredTensor& b) {
  bool are_same = a.type == b.type && a.rows == b.rows && a.cols == b.cols;
  const Index part = ceil_div(4 * kMiB, a.row_bytes());
  for (Index first = 0; are_same && first < a.rows; first += part) {
    const Index rows = std::min(part, a.rows - first);
    are_same = std::memcmp(a.row(first), b.row(first), rows * a.row_bytes()) == 0;
    for (const StoredTensor* tensor : {&a, &b}) tensor->release_rows(first, rows);
  }
  return are_same;
}

// Either name may have been kept, or both. A fine-tune may have made them differ, and transformers then keeps both.
void tie_output(TensorMap& tensors) {
  const auto output = tensors.find("output.weight");
  if (output == tensors.end()) return;
  const auto [embedding, is_new] = tensors.emplace(kEmbedding, output->second);
  if (is_new || have_same_bytes(embedding->second, output->second)) tensors.erase(output);
}

}  // namespace

Checkpoint read_hf_checkpoint(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "config.json")) {
    if (std::filesystem::exists(folder / "adapter_config.json")) throw_adapter_as_model();
    throw Error("the folder has no config.json", "give a Hugging Face model's folder, or a .gguf file itself",
                ErrorCode::kNotAModel);
  }
  Checkpoint checkpoint;
  checkpoint.config = read_hf_config(folder);
  const std::vector<std::string> shards = safetensors_shards(folder);
  if (shards.empty())
    throw Error(fmt::format("the folder has no {}", kSafetensorsFile), "download it, or save the model as safetensors");

  Safetensors stored;
  for (const std::string& shard : shards) {
    if (!std::filesystem::exists(folder / shard))
      throw Error(fmt::format("the shard {:.128} is missing", shard), "download it");
    const auto file = std::make_shared<const MappedFile>(folder / shard);
    checkpoint.storage.push_back(file);
    stored.add(*file);
  }
  add_tensors(stored, checkpoint);
  const Family& family = find_family(checkpoint.config.architecture);
  if (family.supports_mtp) drop_mtp_on_error(checkpoint, [&] { add_hf_mtp(stored, checkpoint); });
  if (checkpoint.config.layout.hf_ties_embedding) {
    tie_output(checkpoint.tensors);
  } else if (!checkpoint.tensors.contains("output.weight")) {
    throw Error("the tensor lm_head.weight is missing", "download the model again");
  }
  return checkpoint;
}

}  // namespace tarn
