#include "models/hub/locate.h"

#include "core/error.h"
#include "core/strings.h"
#include "models/io/hf/safetensors.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

// Whether this is one of the files that its folder's model is read from.
bool stands_for_folder(const fs::path& path) {
  const std::string name = path.filename();
  if (path.extension() == ".safetensors") return contains(safetensors_shards(path.parent_path()), name);
  return name == "config.json" || name == "tokenizer.json" || name == "tokenizer.model" || name == kSafetensorsIndex;
}

}  // namespace

ModelLocation locate_model(const std::string& name, Need need, DownloadProgress progress) {
  std::error_code failure;
  if (fs::exists(name, failure)) return {stands_for_folder(name) ? fs::absolute(name).parent_path().string() : name};
  return at_place(name, [&]() -> ModelLocation {
    if (is_ollama_name(name)) {
      const OllamaModel model = OllamaModel::read(find_ollama_manifest(name));
      return {model.gguf, model};
    }
    const bool is_address = name.find("://") != std::string::npos;
    if (failure && !is_address)
      throw Error(fmt::format("cannot open: {}", failure.message()), "check the path and its permissions");
    if (const std::optional<HubName> hub_name = HubName::parse(name))
      return {fetch_from_hub(*hub_name, need, progress)};
    throw Error(is_address ? "this is not the address of a model on the hub" : "no such file or folder",
                "give a .gguf file, a Hugging Face folder, owner/repo, or ollama:NAME", ErrorCode::kNotAModel);
  });
}

}  // namespace tarn
