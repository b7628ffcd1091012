#include "models/hub/hub.h"

#include <fcntl.h>
#include <sys/file.h>

#include "core/log.h"
#include "core/os/descriptor.h"
#include "core/os/interruption.h"
#include "core/os/machine.h"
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

constexpr Index kLargeDownload = 100 * kMiB;

// The model is turned down, so that what has been fetched of it is of no use.
class Refusal : public Error {
 public:
  using Error::Error;
  explicit Refusal(const Error& error) : Error(error) {}
};

void refuse_on_error(FunctionRef<void()> check) {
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

void announce_gguf(const std::string& file, const HubName& name, std::string_view reason) {
  if (name.quant.empty() && !contains(gguf_shards(name.path), file))
    log::info("using {}{}; choose another with {}:QUANT", file, reason, name.id());
}

// With a guess at what a short context needs: the true estimate needs the model's header.
bool fits_in_memory(Index weights, Index memory) { return weights + weights / 10 + 256 * kMiB <= memory; }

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
    const bool as_folder = !name_.names_gguf() && (need_ == Need::kVocabulary ? has_tokenizer : has_weights);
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
      refuse_on_error([&] { read_hf_config(snapshot()); });
    }
    const std::vector<std::string> files = small_files(remote_.has("tokenizer.json"));
    for (const std::string& file : files) {
      if (remote_.has(file)) fetch(file);
    }
    if (has_hf_vocabulary(snapshot())) refuse_on_error([&] { read_hf_vocabulary(snapshot()); });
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
      refuse_on_error([&] { shards = safetensors_shards(snapshot()); });
    }
    refuse_on_error([&] {
      announce_size(shards);
      check_space(shards);
    });
    for (const std::string& shard : shards) fetch(shard);
  }

  fs::path fetch_gguf() {
    const std::vector<std::string> names = remote_.names();
    const std::vector<std::string> shards = named_gguf(names, name_);
    if (shards.empty()) {
      const std::string cause = name_.names_gguf()
                                    ? "no GGUF there is named " + name_.quant + name_.path
                                    : "the repository has neither safetensors nor a GGUF that tarn can run";
      throw Error(cause, gguf_models(names).empty() ? "choose another" : "it has these: " + list_ggufs(names));
    }
    const bool is_second_best = !name_.names_gguf() && !has_default_type(shards.front());
    announce_gguf(shards.front(), name_, is_second_best ? ", as there is no Q4_K_M" : "");
    announce_size(shards);
    check_space(shards);
    for (const std::string& shard : shards) fetch(shard);
    return snapshot() / shards.front();
  }

  Index total_bytes(const std::vector<std::string>& files) const {
    Index total = 0;
    for (const std::string& name : files) total += remote_.file(name).size;
    return total;
  }

  Index missing_bytes(const std::vector<std::string>& files) const {
    Index missing = 0;
    for (const std::string& name : files) {
      const RemoteFile& file = remote_.file(name);
      if (fs::exists(snapshot() / name) || fs::exists(cache_.blob(file.hash))) continue;
      missing += std::max<Index>(file.size - size_of(cache_.partial(name, file.hash)), 0);
    }
    return missing;
  }

  // A model that does not fit is still downloaded: it may be for a GPU or another machine, or be quantized as it loads.
  void announce_size(const std::vector<std::string>& weights) const {
    const Index missing = missing_bytes(weights);
    if (missing < kLargeDownload) return;
    const Index total = total_bytes(weights);
    const Index memory = available_memory();
    const std::string size =
        fmt::format("the model is {}{}", format_bytes(total),
                    missing < total ? ", with " + format_bytes(missing) + " left to download" : "");
    if (fits_in_memory(total, memory)) {
      log::info("{}, and fits in the {} of memory available", size, format_bytes(memory));
    } else {
      log::warn("{}, and with its KV cache will not fit in the {} of memory available; {}", size, format_bytes(memory),
                smaller_choice(memory));
    }
  }

  std::string smaller_choice(Index memory) const {
    const std::vector<std::string> names = remote_.names();
    for (const std::string& model : rank_ggufs(names)) {
      const std::vector<std::string> shards = gguf_shards(model);
      if (!std::ranges::all_of(shards, [&](const std::string& shard) { return remote_.has(shard); })) continue;
      const Index bytes = total_bytes(shards);
      if (!fits_in_memory(bytes, memory)) continue;
      HubName other = {name_.owner, name_.repo, quant_of(model, names)};
      if (other.quant.empty()) other.path = model;
      return fmt::format("{} ({}) would", other.text(), format_bytes(bytes));
    }
    return "a smaller or more quantized model would run faster";
  }

  void check_space(const std::vector<std::string>& files) const {
    const Index needed = missing_bytes(files);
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
      const WakeTimer timer(/*is_needed=*/true);
      while (flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) check_interrupt();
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

fs::path fetch_newest(const HubName& name, Need need, DownloadProgress progress) {
  return Fetch(name, RemoteRepo(name, "", hub_retry_seconds()), need, progress).run();
}

// Asks about the commit that is here, since a newer one could mean new weights. It asks only once, as the model can
// run without an answer.
fs::path complete_folder(const HubName& name, const std::string& commit, Need need, DownloadProgress progress) {
  try {
    return Fetch(name, RemoteRepo(name, commit, 0), need, progress).run();
  } catch (const Error& error) {
    log::warn("using {} as it is in the cache, where it may lack some small files: {}", name.id(), error.what());
    return CachedRepo(name).snapshot(commit);
  }
}

}  // namespace

fs::path fetch_from_hub(const HubName& name, Need need, DownloadProgress progress) {
  const CachedRepo cache(name);
  if (const std::string commit = cache.main_commit(); !commit.empty()) {
    if (!name.names_gguf() && cache.has_folder(commit, need)) {
      if (cache.has_small_files(commit) || hub_is_offline()) return cache.snapshot(commit);
      return complete_folder(name, commit, need, progress);
    }
    const std::vector<std::string> shards = named_gguf(cache.files(commit), name);
    if (has_all(cache.snapshot(commit), shards)) {
      announce_gguf(shards.front(), name, "");
      return cache.snapshot(commit) / shards.front();
    }
  }
  if (hub_is_offline()) {
    throw Error("no such file or folder, and no such model in the cache",
                "check the name, or unset HF_HUB_OFFLINE to download it");
  }
  return fetch_newest(name, need, progress);
}

fs::path update_from_hub(const HubName& name, DownloadProgress progress) {
  if (!hub_is_offline()) return fetch_newest(name, Need::kWholeModel, progress);
  fs::path path = fetch_from_hub(name, Need::kWholeModel, progress);
  log::warn("HF_HUB_OFFLINE is set, so the hub was not asked for a newer {}", name.text());
  return path;
}

}  // namespace tarn
