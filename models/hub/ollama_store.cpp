#include "models/hub/ollama_store.h"

#include <map>

#include "core/strings.h"
#include "models/hub/hub_settings.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOllamaPrefix = "ollama:";
constexpr int kManifestDepth = 4;

std::vector<fs::path> ollama_stores() {
  // Ollama strips quotes too, which a service's environment file may leave in.
  std::string chosen(trim(environment("OLLAMA_MODELS")));
  chosen.erase(chosen.find_last_not_of("\"'") + 1).erase(0, chosen.find_first_not_of("\"'"));
  if (!chosen.empty()) return {fs::absolute(chosen)};
  // The user's own, that of the service which Ollama's installer sets up, and those of distributions' packages.
  return {home_folder() + "/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models",
          "/var/lib/ollama", "/var/snap/ollama/common/models"};
}

// Without the default host and namespace, and with the default tag.
std::string shortest_ollama_name(std::string_view name) {
  for (const std::string_view usual : {"registry.ollama.ai/", "ollama.com/", "library/"}) {
    if (ascii_lower(name).starts_with(usual)) name.remove_prefix(usual.size());
  }
  const bool has_tag = contains(split(name, '/').back(), ':');  // a host may have a port
  return fmt::format("{}{}{}", kOllamaPrefix, name, has_tag ? "" : ":latest");
}

// Ollama ignores case. It files a model from the hub under whichever of the hub's two hosts it was pulled from.
std::string folded_ollama_name(std::string_view name) {
  return replace_all(ascii_lower(name), ":huggingface.co/", ":hf.co/");
}

void find_manifests_in(const fs::path& folder, int depth, std::vector<fs::path>& files,
                       std::vector<Error>& unreadable) {
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::directory_iterator();
       entry.increment(failure)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) continue;  // such as .DS_Store
    if (depth > 1) {
      find_manifests_in(entry->path(), depth - 1, files, unreadable);
    } else if (!entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (!failure || failure == std::errc::no_such_file_or_directory || failure == std::errc::not_a_directory) return;
  unreadable.emplace_back(
      fmt::format("cannot read {}: {}", folder.string(), failure.message()),
      "join the group that owns it, which is usually ollama, or set OLLAMA_MODELS to another folder");
}

Error no_such_ollama_model(const std::string& name, const OllamaManifests& manifests) {
  const std::string model = folded_ollama_name(name.substr(0, name.rfind(':') + 1));
  std::vector<OllamaManifest> other_tags = manifests.found;
  std::erase_if(other_tags,
                [&](const OllamaManifest& other) { return !folded_ollama_name(other.name).starts_with(model); });
  if (!other_tags.empty())
    return Error("Ollama does not have this tag", "it has these: " + list_names(other_tags, &OllamaManifest::name));
  if (!manifests.unreadable.empty()) return manifests.unreadable.front();
  const std::string pull = fmt::format("run `ollama pull {}`", name.substr(kOllamaPrefix.size()));
  if (!manifests.found.empty())
    return Error("Ollama has no such model", "check the name, or " + pull, ErrorCode::kNotInCache);
  return Error("there are no models of Ollama's in " + list_names(ollama_stores(), &fs::path::native),
               pull + ", or set OLLAMA_MODELS to the folder that has its manifests and blobs");
}

}  // namespace

bool is_ollama_name(std::string_view name) { return ascii_lower(name).starts_with(kOllamaPrefix); }

OllamaManifests list_ollama_manifests() {
  OllamaManifests manifests;
  std::map<std::string, OllamaManifest> by_name;
  for (const fs::path& store : ollama_stores()) {
    std::vector<fs::path> files;
    find_manifests_in(store / "manifests", kManifestDepth, files, manifests.unreadable);
    for (const fs::path& file : files) {
      const std::string model = file.parent_path().lexically_relative(store / "manifests");
      const std::string name = shortest_ollama_name(model + ":" + file.filename().string());
      by_name.try_emplace(name, OllamaManifest{name, file, store});
    }
  }
  for (const auto& [name, manifest] : by_name) manifests.found.push_back(manifest);
  return manifests;
}

// The name is compared with those that are there, and so never becomes part of a path.
OllamaManifest find_ollama_manifest(std::string_view name) {
  name = trim(name.substr(kOllamaPrefix.size()));
  if (const size_t scheme_end = name.find("//"); scheme_end != std::string_view::npos)
    name.remove_prefix(scheme_end + 2);
  if (name.empty()) throw Error("no model is named", "write it as ollama:NAME[:TAG]", ErrorCode::kNotInCache);
  const std::string wanted = shortest_ollama_name(name);
  const OllamaManifests manifests = list_ollama_manifests();
  const std::vector<OllamaManifest>& found = manifests.found;
  auto match = std::ranges::find(found, wanted, &OllamaManifest::name);
  if (match == found.end()) {
    match = std::ranges::find(found, folded_ollama_name(wanted),
                              [](const OllamaManifest& manifest) { return folded_ollama_name(manifest.name); });
  }
  if (match != found.end()) return *match;
  throw no_such_ollama_model(wanted, manifests);
}

bool is_in_ollama_store(const fs::path& path) {
  std::error_code ignored;
  const fs::path place = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  for (const fs::path& store : ollama_stores()) {
    for (const char* part : {"manifests", "blobs"}) {
      const fs::path folder = fs::canonical(store / part, ignored);
      if (!folder.empty() && place.native().starts_with(folder.native() + "/")) return true;
    }
  }
  return false;
}

}  // namespace tarn
