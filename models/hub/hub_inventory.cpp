#include "models/hub/hub_inventory.h"

#include <set>

#include "core/log.h"
#include "core/strings.h"
#include "models/hub/hub_cache.h"
#include "models/hub/hub_settings.h"
#include "models/hub/ollama_model.h"
#include "models/io/gguf/gguf_model.h"
#include "models/io/hf/hf_model.h"
#include "models/io/hf/safetensors.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;
using State = CachedModel::State;

// In any snapshot, or partly downloaded.
std::vector<std::string> all_files(const CachedRepo& cache) {
  std::vector<std::string> files;
  for (const std::string& commit : cache.commits()) std::ranges::copy(cache.files(commit), std::back_inserter(files));
  for (const CachedRepo::Partial& partial : cache.partials()) files.push_back(partial.file);
  return files;
}

Index total_size(const fs::path& folder, const std::vector<std::string>& files) {
  Index bytes = 0;
  for (const std::string& file : files) bytes += size_of(folder / file);
  return bytes;
}

// What one snapshot holds of a model.
struct Copy {
  CachedModel model;
  fs::path weights;  // the first file of them
};

std::optional<Copy> find_folder(const CachedRepo& cache, const std::string& commit, const HubName& name) {
  const fs::path folder = cache.snapshot(commit);
  if (!fs::exists(folder / "config.json")) return {};
  read_hf_config(folder);
  const std::vector<std::string> shards = safetensors_shards(folder);
  const Index bytes =
      total_size(folder, shards) + total_size(folder, small_files(false)) + size_of(folder / kSafetensorsIndex);
  CachedModel model = {name.text(), State::kUnfinished, bytes, folder};
  if (!has_all(folder, shards)) return Copy{model, folder};
  model.state = cache.has_small_files(commit) ? State::kReady : State::kUnchecked;
  return Copy{model, folder / shards.front()};
}

std::optional<Copy> find_gguf(const fs::path& snapshot, const std::vector<std::string>& shards, const HubName& name) {
  const Index bytes = total_size(snapshot, shards);
  if (bytes == 0) return {};
  const fs::path path = snapshot / shards.front();
  const bool is_whole = has_all(snapshot, shards);
  if (is_whole) check_gguf_header(path);
  const CachedModel model = {name.text(), is_whole ? State::kReady : State::kUnfinished, bytes, path};
  return Copy{model, path};
}

// Of the GGUF with these shards, or of the folder if there are none.
std::vector<CachedModel> list_revisions(const CachedRepo& cache, const HubName& name,
                                        const std::vector<std::string>& shards) {
  std::vector<CachedModel> models;
  std::set<fs::path> blobs;  // a commit that changes only the README makes no other model
  for (const std::string& commit : cache.commits()) {
    try {
      auto copy = shards.empty() ? find_folder(cache, commit, name) : find_gguf(cache.snapshot(commit), shards, name);
      if (!copy || !blobs.insert(fs::weakly_canonical(copy->weights)).second) continue;
      if (commit != cache.main_commit() && copy->model.state != State::kUnfinished)
        copy->model.state = State::kOtherRevision;
      models.push_back(copy->model);
    } catch (const std::runtime_error& error) {
      log::debug("leaving out {}: {}", name.text(), error.what());
    }
  }
  for (const auto& [file, path] : cache.partials()) {
    if (shards.empty() ? !gguf_models({file}).empty() : !contains(shards, file)) continue;
    const auto unfinished = std::ranges::find(models, State::kUnfinished, &CachedModel::state);
    if (unfinished == models.end()) {
      models.push_back({name.text(), State::kUnfinished, size_of(path), path});
    } else {
      unfinished->bytes += size_of(path);
    }
  }
  return models;
}

std::vector<fs::path> paths_of_gguf(const CachedRepo& cache, const HubName& name) {
  const std::vector<std::string> files = all_files(cache);
  const std::vector<std::string> shards = named_gguf(files, name);
  if (shards.empty())
    throw Error(fmt::format("no GGUF in the cache is named {}", name.quant + name.path),
                fmt::format("it has these: {}", list_ggufs(files)));
  std::vector<fs::path> paths;
  for (const std::string& commit : cache.commits()) {
    for (const std::string& file : cache.files(commit)) {
      if (contains(shards, file)) paths.push_back(cache.snapshot(commit) / file);
    }
  }
  for (const auto& [file, path] : cache.partials()) {
    if (contains(shards, file)) paths.push_back(path);
  }
  return cache.with_their_blobs(paths);
}

// People move parts of a cache to other disks, and leave links in their place.
void refuse_paths_outside(const std::vector<fs::path>& paths) {
  const fs::path cache = fs::canonical(hub_cache_folder());
  for (const fs::path& path : paths) {
    const fs::path place = fs::weakly_canonical(path.parent_path()) / path.filename();
    if (*place.lexically_relative(cache).begin() != "..") continue;
    throw Error("a link leads out of the cache, where tarn removes nothing",
                fmt::format("remove {} yourself", place.string()));
  }
}

Index bytes_freed_by_removing(const std::vector<fs::path>& paths) {
  Index bytes = 0;
  bool has_shared_blob = false;
  for (const fs::path& path : paths) {
    if (!fs::is_symlink(path)) bytes += size_of(path);
    if (fs::is_symlink(path) && path.parent_path().filename() == "blobs") has_shared_blob = true;
  }
  if (has_shared_blob) log::info("huggingface_hub keeps some of it in a shared store; `hf cache prune` frees that");
  return bytes;
}

std::vector<CachedModel> list_hub_models() {
  std::vector<CachedModel> models;
  if (!fs::exists(hub_cache_folder())) return models;
  for (const auto& entry : fs::directory_iterator(hub_cache_folder())) {
    std::optional<HubName> name = CachedRepo::name_of(entry.path());
    if (!name) continue;
    const CachedRepo cache(*name);
    std::ranges::copy(list_revisions(cache, *name, {}), std::back_inserter(models));
    const std::vector<std::string> files = all_files(cache);
    for (const std::string& gguf : gguf_models(files)) {
      name->quant = quant_of(gguf, files);
      std::ranges::copy(list_revisions(cache, *name, gguf_shards(gguf)), std::back_inserter(models));
    }
  }
  std::ranges::sort(models, {}, [](const CachedModel& model) { return std::pair(model.name, model.state); });
  return models;
}

std::vector<CachedModel> list_ollama_models() {
  const OllamaManifests manifests = list_ollama_manifests();
  for (const Error& error : manifests.unreadable) log::warn("{}", error.what());
  std::vector<CachedModel> models;
  for (const OllamaManifest& manifest : manifests.found) {
    try {
      const std::string gguf = OllamaModel::read(manifest).gguf;
      check_gguf_header(gguf);
      models.push_back({manifest.name, State::kReady, size_of(gguf), gguf});
    } catch (const Error& error) {
      log::debug("leaving out {}: {}", manifest.name, error.what());
    }
  }
  return models;
}

}  // namespace

std::vector<CachedModel> list_cached_models() {
  std::vector<CachedModel> models = list_hub_models();
  std::ranges::move(list_ollama_models(), std::back_inserter(models));
  return models;
}

Index remove_cached_model(const HubName& name) {
  const CachedRepo cache(name);
  if (!fs::is_directory(cache.root()))
    throw Error("no such model in the cache", "name one that is", ErrorCode::kNotInCache);
  if (name.asks_for_default) {
    throw Error("this name does not say which files to remove",
                fmt::format("give {0}:QUANT for one GGUF, or {0} for the whole repository", name.id()),
                ErrorCode::kNotInCache);
  }
  const bool is_whole = !name.names_gguf();
  const std::vector<fs::path> paths = is_whole ? files_under(cache.root()) : paths_of_gguf(cache, name);
  refuse_paths_outside(paths);
  if (!is_whole) refuse_paths_outside(files_under(cache.root() / "refs"));  // one may go with its snapshot
  const Index bytes = bytes_freed_by_removing(paths);
  is_whole ? cache.remove_all() : cache.remove(paths);
  return bytes;
}

}  // namespace tarn
