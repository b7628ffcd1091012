#include "models/io/adapter.h"

#include <cmath>

#include "core/ordered_json.h"
#include "core/strings.h"
#include "models/checkpoint/joined_tensors.h"
#include "models/io/common/json_file.h"
#include "models/io/common/wrong_file.h"
#include "models/io/gguf/gguf_file.h"
#include "models/io/gguf/gguf_model.h"
#include "models/io/hf/hf_tensors.h"
#include "ops/batch.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPeftConfig = "adapter_config.json";
constexpr const char* kPeftWeights = "adapter_model.safetensors";
constexpr const char* kOtherBase = "it was made for another base model";
constexpr const char* kMerge = "merge the adapter into its model instead";

// A LoRA's A and B matrices.
struct LoraPair {
  StoredTensor a;
  StoredTensor b;
};

// By the name of the matrix that they change.
std::map<std::string, LoraPair> pair_up(const TensorMap& tensors, std::string_view a_suffix,
                                        std::string_view b_suffix) {
  std::map<std::string, LoraPair> pairs;
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(a_suffix) && !name.ends_with(b_suffix))
      throw Error(fmt::format("the tensor {:.128} is no part of a plain LoRA", name), kMerge);
    LoraPair& pair = pairs[name.substr(0, name.size() - a_suffix.size())];
    (name.ends_with(a_suffix) ? pair.a : pair.b) = tensor;
  }
  for (const auto& [name, pair] : pairs) {
    if (pair.a.rows == 0 || pair.a.rows != pair.b.cols)
      throw Error(fmt::format("the two factors for {:.128} do not fit each other", name), "download the adapter again");
  }
  return pairs;
}

// `name` is the matrix's in GGUF, and may be a joined one.
void add_lora_pair(const std::string& name, const LoraPair& pair, double scale, Checkpoint& checkpoint) {
  if (is_unused_kv(checkpoint.config, name)) return;
  if (name.ends_with(kEmbedding) || name == "output.weight" || needs_full_precision(name) ||
      name.find("exps.") != std::string::npos || name.find("experts") != std::string::npos)
    throw Error(fmt::format("a change to {:.128} is not supported", name), kMerge);
  if (!std::isfinite(static_cast<float>(scale)))
    throw Error(fmt::format("its scale is {}", scale), "download the adapter again");
  std::vector<TensorPart> parts = parts_of(checkpoint.config, name);
  Index rows = 0;
  Index cols = 0;
  for (TensorPart& part : parts) {
    const auto base = checkpoint.tensors.find(part.name);
    if (base == checkpoint.tensors.end() || base->second.cols == 1)
      throw Error(fmt::format("it changes {:.128}, which the model does not have, so {}", part.name, kOtherBase),
                  "load that one", ErrorCode::kAdapterMismatch);
    rows += part.rows = base->second.rows;
    cols = base->second.cols;
  }
  if (pair.b.rows != rows || pair.a.cols != cols) {
    throw Error(fmt::format("its {} is {} x {} and the model's is {} x {}, so {}", name, pair.b.rows, pair.a.cols, rows,
                            cols, kOtherBase),
                "load that one", ErrorCode::kAdapterMismatch);
  }
  for (Index first = 0; const TensorPart& part : parts) {
    checkpoint.loras.emplace(part.name, StoredLora{std::ssize(checkpoint.adapters), pair.a, part.view_in(pair.b, first),
                                                   static_cast<float>(scale)});
    first += part.rows;
  }
}

void add_gguf_adapter(const fs::path& path, double scale, Checkpoint& checkpoint) {
  const MappedFile bytes(path);
  refuse_failed_download(bytes);
  if (!bytes.text().starts_with("GGUF"))
    throw Error("not a GGUF file", "give a PEFT folder, or a .gguf adapter", ErrorCode::kNotAnAdapter);
  const GgufFile file(path);
  if (file.text("adapter.type") != "lora")
    throw Error("this GGUF is not a LoRA adapter", "if it is a model, load it as one", ErrorCode::kAdapterMismatch);
  const std::string_view architecture = checkpoint.config.architecture;
  if (const std::string_view theirs = file.text("general.architecture").value_or(""); theirs != architecture)
    throw Error(
        fmt::format("its architecture is {:.80} and the model's is {}, so {}", theirs, architecture, kOtherBase),
        "load that one", ErrorCode::kAdapterMismatch);
  TensorMap tensors;
  file.add_tensors_to(tensors);
  checkpoint.storage.push_back(file.mapping());
  const double alpha = file.real("adapter.lora.alpha").value_or(0);
  for (auto [name, pair] : pair_up(tensors, ".lora_a", ".lora_b")) {
    pair.b.interleaved_rows = gguf_interleaved_rows(checkpoint.config, name);
    add_lora_pair(name, pair, alpha == 0 ? scale : scale * alpha / static_cast<double>(pair.a.rows), checkpoint);
  }
}

void refuse_variants(const Json& config) {
  if (const auto type = field<std::string>(config, "peft_type"); ascii_lower(type) != "lora")
    throw Error(fmt::format("the adapter type {:.80} is not supported", type), kMerge);
  for (const char* key : {"use_dora", "use_qalora", "alora_invocation_tokens", "layer_replication", "arrow_config"}) {
    if (!member(config, key).is_null() && member(config, key) != false)
      throw Error(fmt::format("{} is not supported", key), kMerge);
  }
  // The others start by changing the base model's own weights.
  const Json& start = member(config, "init_lora_weights");
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    throw Error(fmt::format("init_lora_weights {:.80} is not supported", start.dump()), kMerge);
}

// A key of alpha_pattern matches the end of a module's name, from a dot on, or with ^ all of it. The first one counts.
double alpha_of(const OrderedJson& config, const std::string& module) {
  for (const auto& [pattern, alpha] : member(config, "alpha_pattern").items()) {
    const std::string ending = replace_all(pattern, "\\.", ".");
    if (ending.find_first_of("\\[(*+?|{$") != std::string::npos)
      throw Error(fmt::format("the alpha_pattern '{:.80}' is not supported", pattern), "name the modules in full");
    if (("^" + module) == ending || ("." + module).ends_with("." + ending))
      return value_as<double>(alpha, "alpha_pattern");
  }
  return value_as<double>(member(config, "lora_alpha"), "lora_alpha");
}

void add_peft_adapter(const fs::path& folder, double scale, Checkpoint& checkpoint) {
  for (const char* name : {kPeftConfig, kPeftWeights}) {
    if (!fs::exists(folder / name))
      throw Error(fmt::format("the folder has no {}", name), "give a PEFT folder, or a .gguf adapter",
                  ErrorCode::kNotAnAdapter);
  }
  const Json config = read_json(folder / kPeftConfig);
  refuse_variants(config);
  const auto in_order = OrderedJson::parse(MappedFile(folder / kPeftConfig).text());
  const auto file = std::make_shared<const MappedFile>(folder / kPeftWeights);
  checkpoint.storage.push_back(file);
  Safetensors stored;
  stored.add(*file);
  const ModelConfig& c = checkpoint.config;
  for (const auto& [hf_name, pair] : pair_up(stored.floats, ".lora_A.weight", ".lora_B.weight")) {
    const std::string module = replace_all(hf_name, "base_model.model.", "");
    const std::optional<std::string> name = gguf_name(module + ".weight", c.layout);
    if (!name) continue;
    const auto rank = static_cast<double>(pair.a.rows);
    const double own_scale =
        alpha_of(in_order, module) / (field<bool>(config, "use_rslora", false) ? std::sqrt(rank) : rank);
    add_lora_pair(*name, {with_cols_in_order(c, *name, pair.a), with_rows_in_order(c, *name, pair.b)},
                  scale * own_scale, checkpoint);
  }
}

}  // namespace

void add_adapter(const fs::path& path, double scale, Checkpoint& checkpoint) {
  at_place(path.string(), [&] {
    if (!fs::exists(path))
      throw Error("no such file or folder", "give a PEFT folder or a .gguf adapter on this machine",
                  ErrorCode::kNotAnAdapter);
    if (std::ssize(checkpoint.adapters) == kMaxAdapters)
      throw Error(fmt::format("there are over {} adapters", kMaxAdapters), "give fewer");
    const bool is_in_folder = path.filename() == kPeftConfig || path.filename() == kPeftWeights;
    const bool is_peft = is_in_folder || fs::is_directory(path);
    const fs::path whole = (fs::absolute(path) / (is_in_folder ? ".." : ".")).lexically_normal().parent_path();
    const size_t loras_before = checkpoint.loras.size();
    is_peft ? add_peft_adapter(whole, scale, checkpoint) : add_gguf_adapter(path, scale, checkpoint);
    if (checkpoint.loras.size() == loras_before) throw Error("it changes nothing that text uses", "leave it out");
    checkpoint.adapters.push_back(is_peft ? whole.filename() : path.stem());
  });
}

}  // namespace tarn
