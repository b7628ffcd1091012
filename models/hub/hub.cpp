#include "models/hub/hub.h"

#include <fcntl.h>
#include <sys/file.h>

#include "core/log.h"
#include "core/os/descriptor.h"
#include "core/strings.h"
#include "core/units.h"
#include "models/hub/hub_cache.h"
#include "models/hub/hub_download.h"
#include "models/hub/hub_settings.h"
#include "models/io/common/wrong_file.h"
#include "models/io/gguf/gguf_model.h"
#include "models/io/hf/hf_model.h"
#include "models/io/hf/safetensors.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

// The model is turned down, so that what has been fetched of it is of no use.
class Refusal : public Error {
 public:
  using Error::Error;
  explicit Refusal(const Error& error) : Error(error) {}
};

void vet(FunctionRef<void()> check) {
  try {
    check();
  } catch (const Error& error) {
    throw Refusal(error);
  }
}

// False while some of the header is yet to come.
bool has_good_header(const RemoteFile& file, const fs::path& partial) {
  try {
    check_gguf_header(partial);
    return true;
  } catch (const Error& error) {
    if (dynamic_cast<const Truncated*>(&error) != nullptr && size_of(partial) < file.size) return false;
    fs::remove(partial);
    throw Refusal(Error(At(file.name), error.cause(), error.remedy(), error.code()));
  }
}

fs::path announce_gguf(const fs::path& snapshot, const std::string& file, const HubName& name) {
  if (name.quant.empty()) log::info("using {}; choose another with {}:QUANT", file, name.id());
  return snapshot / file;
}

Index free_space(fs::path folder) {
  while (!fs::exists(folder)) folder = folder.parent_path();
  std::error_code failure;
  const fs::space_info space = fs::space(folder, failure);
  // Some network file systems do not say.
  return failure || space.capacity == 0 ? PTRDIFF_MAX : std::min<std::uintmax_t>(space.available, PTRDIFF_MAX);
}

// Brings one model from one commit into the cache.
class Fetch {
 public:
  Fetch(const HubName& name, RemoteRepo remote, Need need, DownloadProgress progress)
      : name_(name), cache_(name), remote_(std::move(remote)), need_(need), progress_(progress) {}

  fs::path run() {
    const bool has_weights = remote_.has(kSafetensorsFile) || remote_.has(kSafetensorsIndex);
    const bool has_tokenizer = remote_.has("tokenizer.json") || remote_.has("tokenizer.model");
    const bool as_folder = name_.quant.empty() && (need_ == Need::kVocabulary ? has_tokenizer : has_weights);
    try {
      fs::path path = as_folder ? fetch_folder() : fetch_gguf();
      make_main();
      return path;
    } catch (const fs::filesystem_error& error) {
      throw cannot_write_cache(error.path1(), error.code().value());
    } catch (const Refusal&) {
      cache_.remove(cache_.with_their_blobs(added_));
      throw;
    } catch (const Error&) {
      cache_.remove_if_empty();
      throw;
    }
  }

 private:
  fs::path snapshot() const { return cache_.snapshot(remote_.commit()); }

  fs::path fetch_folder() {
    if (need_ == Need::kWholeModel) {
      fetch("config.json");
      vet([&] { read_hf_config(snapshot()); });
    }
    const std::vector<std::string> files = small_files(remote_.has("tokenizer.json"));
    for (const std::string& file : files) {
      if (remote_.has(file)) fetch(file);
    }
    if (has_hf_vocabulary(snapshot())) vet([&] { read_hf_vocabulary(snapshot()); });
    if (need_ == Need::kWholeModel) fetch_safetensors();
    for (const std::string& file : files) {
      if (!remote_.has(file)) cache_.mark_absent(remote_.commit(), file);
    }
    return snapshot();
  }

  void fetch_safetensors() {
    std::vector<std::string> shards = {std::string(kSafetensorsFile)};
    if (!remote_.has(kSafetensorsFile)) {
      fetch(std::string(kSafetensorsIndex));
      vet([&] { shards = safetensors_shards(snapshot()); });
    }
    vet([&] { check_space(shards); });
    for (const std::string& shard : shards) fetch(shard);
  }

  fs::path fetch_gguf() {
    const std::vector<std::string> names = remote_.names();
    const std::vector<std::string> shards = choose_gguf(names, name_.quant);
    if (shards.empty() && name_.quant.empty())
      throw Error("the repository has neither safetensors nor a GGUF that tarn can run", "choose another");
    if (shards.empty())
      throw Error(fmt::format("no GGUF there is named {}", name_.quant),
                  fmt::format("it has these: {}", list_ggufs(names)));
    check_space(shards);
    for (const std::string& shard : shards) fetch(shard);
    return announce_gguf(snapshot(), shards.front(), name_);
  }

  void check_space(const std::vector<std::string>& files) const {
    Index needed = 0;
    for (const std::string& name : files) {
      const RemoteFile& file = remote_.file(name);
      if (fs::exists(snapshot() / name) || fs::exists(cache_.blob(file.hash))) continue;
      needed += std::max<Index>(file.size - size_of(cache_.partial(name, file.hash)), 0);
    }
    const Index free = free_space(cache_.root());
    if (needed <= free) return;
    throw Error(fmt::format("the download needs {}, but the disk of {} has {} free", format_bytes(needed),
                            hub_cache_folder().string(), format_bytes(free)),
                "free some space, or set HF_HOME to another disk");
  }

  void fetch(const std::string& name) {
    const fs::path link = snapshot() / name;
    if (fs::exists(link)) return;
    const RemoteFile& file = remote_.file(name);
    fs::create_directories(cache_.lock(file.hash).parent_path());
    const Descriptor lock(open(cache_.lock(file.hash).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log::info("waiting for another program that is downloading {}", name);
      flock(lock.get(), LOCK_EX);
    }
    if (fs::exists(link)) return;
    if (!fs::exists(cache_.blob(file.hash))) fetch_blob(file);
    cache_.link(remote_.commit(), name, file.hash);
    added_.push_back(link);
  }

  void fetch_blob(const RemoteFile& file) {
    const fs::path partial = cache_.partial(file.name, file.hash);
    const fs::path blob = cache_.blob(file.hash);
    for (const fs::path& path : {partial, blob, snapshot()}) fs::create_directories(path.parent_path());
    const auto check_start = [&] {
      return need_ == Need::kVocabulary || !ascii_lower(file.name).ends_with(".gguf") || has_good_header(file, partial);
    };
    try {
      download(remote_, file, partial, check_start, progress_);
      if (size_of(partial) != file.size)
        throw Error(fmt::format("another program is downloading {} too", file.name), "run this again");
      fs::rename(partial, blob);
    } catch (const std::runtime_error&) {
      if (!fs::exists(blob)) throw;  // or else another process has finished it
    }
  }

  // The repository's other models stay at hand, as far as the new commit leaves them unchanged.
  void make_main() const {
    const std::string old = cache_.main_commit();
    if (!old.empty() && old != remote_.commit()) {
      for (const std::string& name : cache_.files(old)) {
        if (!remote_.has(name) || fs::exists(snapshot() / name)) continue;
        const std::string& hash = remote_.file(name).hash;
        if (fs::exists(cache_.blob(hash))) cache_.link(remote_.commit(), name, hash);
      }
    }
    cache_.set_main_commit(remote_.commit());
  }

  const HubName& name_;
  const CachedRepo cache_;
  const RemoteRepo remote_;
  Need need_;
  DownloadProgress progress_;
  std::vector<fs::path> added_;  // to the snapshot
};

// Asks about the commit that is here, since a newer one could mean new weights.
fs::path complete_folder(const HubName& name, const std::string& commit, Need need, DownloadProgress progress) {
  std::optional<RemoteRepo> remote;
  try {
    remote.emplace(name, commit);
  } catch (const Error& error) {
    log::warn("using {} as it is in the cache, where it may lack some small files: {}", name.id(), error.what());
    return CachedRepo(name).snapshot(commit);
  }
  return Fetch(name, std::move(*remote), need, progress).run();
}

}  // namespace

fs::path fetch_from_hub(const HubName& name, Need need, DownloadProgress progress) {
  const CachedRepo cache(name);
  if (const std::string commit = cache.main_commit(); !commit.empty()) {
    if (name.quant.empty() && cache.has_folder(commit, need)) {
      if (cache.has_small_files(commit) || hub_is_offline()) return cache.snapshot(commit);
      return complete_folder(name, commit, need, progress);
    }
    const std::vector<std::string> shards = choose_gguf(cache.files(commit), name.quant);
    if (has_all(cache.snapshot(commit), shards)) return announce_gguf(cache.snapshot(commit), shards.front(), name);
  }
  if (hub_is_offline()) {
    throw Error("no such file or folder, and no such model in the cache",
                "check the name, or unset HF_HUB_OFFLINE to download it");
  }
  return Fetch(name, RemoteRepo(name), need, progress).run();
}

fs::path update_from_hub(const HubName& name, DownloadProgress progress) {
  if (!hub_is_offline()) return Fetch(name, RemoteRepo(name), Need::kWholeModel, progress).run();
  fs::path path = fetch_from_hub(name, Need::kWholeModel, progress);
  log::warn("HF_HUB_OFFLINE is set, so the hub was not asked for a newer {}", name.text());
  return path;
}

}  // namespace tarn
