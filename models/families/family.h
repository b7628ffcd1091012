#pragma once

#include <span>

#include "models/families/common/read_config.h"
#include "models/families/common/write_config.h"

// Every other file in this folder, NAME.cpp, defines `std::vector<Family> tarn::NAME::describe()`. It returns one
// family, or two where the dense and the MoE model have a name each.
namespace tarn {

// One model_type in config.json, with two JSON objects of keys.
struct HfModelType {
  std::string_view name;
  std::string_view defaults = "{}";  // for the keys that config.json leaves out
  std::string_view fixed = "{}";     // for those that transformers does not read in this type; null removes one
};

// For HfModelType::fixed. Only Qwen's and SmolLM3's configs can turn a window on or off, or start it at some layer.
inline constexpr std::string_view kHfNoWindow = R"({"use_sliding_window": false})";
inline constexpr std::string_view kHfWindowByLayerTypes = R"({"use_sliding_window": true, "max_window_layers": null})";
inline constexpr std::string_view kHfWindowInAllLayers =
    R"({"use_sliding_window": true, "max_window_layers": null, "layer_types": null})";

// One architecture: how to build a ModelConfig from its files, and how to write that back.
struct Family {
  // Calls `read`, and checks the result.
  ModelConfig read_config(const ConfigReader& in) const;

  std::string_view name;  // general.architecture in GGUF
  // The first one's defaults and fixed values hold for the others too, unless they say otherwise.
  std::vector<HfModelType> hf_types;
  std::string_view hf_text_type = {};  // another family's model_type, which text_config may have
  ModelConfig (*read)(const ConfigReader& in);
  void (*write)(const ModelConfig& config, ConfigWriter& out) = [](const ModelConfig& config, ConfigWriter& out) {
    write_llama_like(config, out);
  };
  bool supports_moe = false;  // if not, a GGUF with experts is refused by its header, before it is downloaded
  bool supports_mtp = false;  // if not, a multi-token prediction layer in its files is skipped
  FileLayout layout = {};
  bool gguf_strips_after_added_tokens = false;  // its tokenizer drops white space there, which GGUF has no key for
};

// For families in which post_attention_layernorm keeps that name in GGUF, and does not become ffn_norm.
inline constexpr Renaming kKeepPostAttentionNorm = {".post_attention_layernorm.", ".post_attention_norm."};

// Sorted by name.
std::span<const Family> families();

// By its name in GGUF. The first is null, and the second throws, if there is none.
const Family* try_find_family(std::string_view architecture);
const Family& find_family(std::string_view architecture);

struct HfFamily {
  const Family& family;
  const HfModelType& type;
};

// By a model_type, perhaps with "_text" after it. Throws if there is none.
HfFamily find_hf_family(std::string_view model_type);

// What describe() returns for each file. models/CMakeLists.txt generates this function.
std::vector<std::vector<Family>> describe_family_files();

}  // namespace tarn
