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

std::string locate_model(const std::string& name, Need need, DownloadProgress progress) {
  std::error_code failure;
  if (fs::exists(name, failure)) return stands_for_folder(name) ? fs::absolute(name).parent_path().string() : name;
  if (failure)
    throw Error(At(name), fmt::format("cannot open: {}", failure.message()), "check the path and its permissions");
  const std::optional<HubName> hub_name = HubName::parse(name);
  if (!hub_name)
    throw Error(At(name), "no such file or folder", "give a .gguf file, a Hugging Face folder, or owner/repo",
                ErrorCode::kNotAModel);
  return at_place(name, [&] { return fetch_from_hub(*hub_name, need, progress); });
}

}  // namespace tarn
