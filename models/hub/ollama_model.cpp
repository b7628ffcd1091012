#include "models/hub/ollama_model.h"

#include <array>

#include "core/function_ref.h"
#include "core/os/mapped_file.h"
#include "core/strings.h"
#include "core/text_file.h"
#include "models/hub/hub_files.h"
#include "models/io/common/json_file.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLayerPrefix = "application/vnd.ollama.image.";
constexpr const char* kPullAgain = "pull or create the model again with Ollama";

// None changes an answer to a text: a projector is for images, a draft model for speed, and Ollama ignores "embed".
constexpr std::array kHarmlessLayers = {"license", "projector", "draft", "embed"};

struct OllamaParameter {
  std::string_view name;
  const char* setting;
};

constexpr auto kOllamaSampling = std::to_array<OllamaParameter>({{"temperature", "temperature"},
                                                                 {"top_k", "top_k"},
                                                                 {"top_p", "top_p"},
                                                                 {"min_p", "min_p"},
                                                                 {"repeat_penalty", "repetition_penalty"},
                                                                 {"presence_penalty", "presence_penalty"},
                                                                 {"frequency_penalty", "frequency_penalty"},
                                                                 {"num_predict", "max_tokens"}});

// Runs `read` on a file's JSON. Whatever is wrong with the JSON, the user did not write it, and the remedy is one.
void read_ollama_json(const fs::path& path, FunctionRef<void(const Json&)> read) {
  const MappedFile file(path);
  try {
    read(parse_json(file.text()));
  } catch (const Error& error) {
    throw error.within(path.string()).with_remedy(kPullAgain);
  }
}

struct OllamaLayer {
  std::string kind;  // its media type, without kLayerPrefix
  fs::path blob;

  const fs::path& existing_blob() const {
    std::error_code failure;  // opening the blob reports any other fault
    if (fs::exists(blob, failure) || failure) return blob;
    throw Error(fmt::format("its {} layer, {}, is missing", kind, blob.string()), kPullAgain);
  }
};

OllamaLayer read_ollama_layer(const Json& entry, const fs::path& store) {
  const std::string digest = replace_all(field<std::string>(entry, "digest"), ":", "-");
  constexpr std::string_view kAlgorithm = "sha256-";
  if (!digest.starts_with(kAlgorithm) || digest.size() != kAlgorithm.size() + 64 ||
      !is_hash(ascii_lower(digest.substr(kAlgorithm.size()))))
    throw Error(fmt::format("'{:.80}' is not a SHA-256 digest", field<std::string>(entry, "digest")));
  return {replace_all(field<std::string>(entry, "mediaType", ""), kLayerPrefix, ""), store / "blobs" / digest};
}

void read_ollama_parameters(const Json& parameters, OllamaModel& model) {
  if (!parameters.is_object() && !parameters.is_null()) throw Error("the parameters are not a JSON object");
  for (const auto& [name, value] : parameters.items()) {
    if (value.is_null()) continue;
    const auto known = std::ranges::find(kOllamaSampling, name, &OllamaParameter::name);
    if (known != kOllamaSampling.end()) {
      const auto number = value_as<double>(value, name);
      model.sampling[known->setting] = name == "num_predict" && number <= 0 ? -1 : number;
    } else if (name == "num_ctx") {
      if (const auto tokens = value_as<double>(value, name); tokens >= 1)
        model.context = static_cast<Index>(std::min(tokens, 0x1p40));
    } else if (name == "stop") {
      for (const Json& text : value) model.stop.push_back(value_as<std::string>(text, name));
      std::erase(model.stop, "");
    } else {
      model.unused_parameters.push_back(name);
    }
  }
}

// The config only describes the layers, so a model that has lost it still runs.
void read_ollama_config(const fs::path& blob, OllamaModel& model) {
  if (std::error_code ignored; !fs::exists(blob, ignored)) return;
  std::string host;
  read_ollama_json(blob, [&](const Json& config) {
    host = field<std::string>(config, "remote_host", "");
    if (const auto renderer = field<std::string>(config, "renderer", ""); !renderer.empty())
      model.chat_format = fmt::format("its built-in renderer '{:.80}'", renderer);
  });
  if (!host.empty()) {
    throw Error(fmt::format("this is a cloud model, which runs at {:.80} and has no weights here", host),
                "pull a tag that runs locally");
  }
}

// They are turns that come before every conversation.
void refuse_ollama_messages(const OllamaLayer& layer, const std::string& gguf) {
  bool has_messages = false;
  read_ollama_json(layer.existing_blob(), [&](const Json& messages) { has_messages = !messages.empty(); });
  if (!has_messages) return;
  throw Error("its messages layer (MESSAGE in a Modelfile) is not supported",
              fmt::format("create the model without one, or give the path of its weights alone: {}", gguf));
}

void add_ollama_layer(const OllamaLayer& layer, OllamaModel& model) {
  if (layer.kind == "model") {
    model.gguf = layer.existing_blob();
  } else if (layer.kind == "adapter") {
    model.adapters.push_back(layer.existing_blob());
  } else if (layer.kind == "system") {
    std::string text = decode_text(MappedFile(layer.existing_blob()).text());
    require_text(text, layer.blob.string());
    if (!text.empty()) model.system_prompt = std::move(text);
  } else if (layer.kind == "params") {
    read_ollama_json(layer.existing_blob(), [&](const Json& parameters) { read_ollama_parameters(parameters, model); });
  } else if (layer.kind == "template" || layer.kind == "prompt") {
    if (model.chat_format.empty()) model.chat_format = "a Go template";
  } else if (layer.kind == "messages") {
    refuse_ollama_messages(layer, model.gguf);
  } else if (layer.kind == "tensor" || layer.kind == "json") {
    throw Error("its weights are safetensors in tensor layers, which are not supported",
                "pull a tag in GGUF, or name the model's repository on the hub");
  } else if (!contains(kHarmlessLayers, layer.kind)) {
    throw Error(fmt::format("its layer of type '{:.80}' is not supported", layer.kind),
                "pull another tag, or name the model's repository on the hub");
  }
}

}  // namespace

OllamaModel OllamaModel::read(const OllamaManifest& manifest) {
  std::vector<OllamaLayer> layers;
  fs::path config;
  read_ollama_json(manifest.path, [&](const Json& root) {
    if (!root.contains("layers")) throw Error("this is not a manifest, as it has no layers");
    for (const Json& entry : member(root, "layers")) layers.push_back(read_ollama_layer(entry, manifest.store));
    if (!field<std::string>(member(root, "config"), "digest", "").empty())
      config = read_ollama_layer(member(root, "config"), manifest.store).blob;
  });
  OllamaModel model;
  read_ollama_config(config, model);
  // The weights come first, so that an error about another layer can name them.
  std::stable_partition(layers.begin(), layers.end(), [](const OllamaLayer& layer) { return layer.kind == "model"; });
  for (const OllamaLayer& layer : layers) add_ollama_layer(layer, model);
  if (model.gguf.empty()) throw Error(At(manifest.path.string()), "the manifest has no model layer", kPullAgain);
  return model;
}

void OllamaModel::apply_to(GenerationConfig& config) const {
  for (const auto& [name, value] : sampling) config.sampling[name] = value;
  config.system_prompt = system_prompt;
  config.stop = stop;
}

}  // namespace tarn
