#include "models/hub/hub_cache.h"

#include <fstream>
#include <set>

#include "core/os/temporary_file.h"
#include "core/strings.h"
#include "models/hub/hub_settings.h"
#include "models/io/common/json_file.h"
#include "models/io/hf/hf_model.h"
#include "models/io/hf/safetensors.h"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRepoPrefix = "models--";
constexpr std::string_view kRefStem = ".main";  // outside refs/, where huggingface_hub takes every file for one

std::string read_ref(const fs::path& path) {
  std::string commit;
  std::ifstream(path) >> commit;
  return is_hash(commit) ? commit : "";
}

// One step only: a blob may itself be a link, into a store that repositories share.
fs::path target_of(const fs::path& link) {
  return fs::is_symlink(link) ? (link.parent_path() / fs::read_symlink(link)).lexically_normal() : fs::path();
}

// Of processes that were killed.
void remove_leftovers(const fs::path& root) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root, ignored)) {
    const std::string name = entry.path().filename();
    if (TemporaryFile::is_named_for(kRefStem, name)) TemporaryFile::remove_if_abandoned(entry.path());
    if (names_ended_process(name, ".main.", "") || names_ended_process(name, ".link.", ""))
      fs::remove(entry.path(), ignored);
  }
}

}  // namespace

CachedRepo::CachedRepo(const HubName& name)
    : root_(hub_cache_folder() / fmt::format("{}{}--{}", kRepoPrefix, name.owner, name.repo)) {}

std::optional<HubName> CachedRepo::name_of(const Path& folder) {
  const std::string name = folder.filename();
  if (!name.starts_with(kRepoPrefix)) return {};
  const std::string id = replace_all(name.substr(kRepoPrefix.size()), "--", "/");
  const std::vector<std::string_view> parts = split(id, '/');
  if (parts.size() != 2 || !std::ranges::all_of(parts, is_hub_word)) return {};
  return HubName{std::string(parts[0]), std::string(parts[1])};
}

// Not where huggingface_hub keeps its own: only a file written in order can be resumed from its length.
fs::path CachedRepo::partial(const std::string& file, const std::string& hash) const {
  return root_ / ".tarn" / fmt::format("{}.{}.incomplete", file, hash);
}

std::string CachedRepo::main_commit() const { return read_ref(root_ / "refs" / "main"); }

void CachedRepo::set_main_commit(const std::string& commit) const {
  remove_leftovers(root_);
  if (commit == main_commit()) return;
  fs::create_directories(root_ / "refs");
  const fs::path ref = root_ / "refs" / "main";
  TemporaryFile fresh(root_ / kRefStem, 0666);
  if (!fresh.file().is_open() || !fresh.file().write_all(commit) || !fresh.rename_to(ref))
    throw cannot_write_cache(ref, errno);
}

std::vector<std::string> CachedRepo::commits() const {
  std::vector<std::string> commits;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root_ / "snapshots", ignored)) {
    if (entry.is_directory(ignored)) commits.push_back(entry.path().filename());
  }
  const std::string main = main_commit();
  std::ranges::sort(commits, {}, [&](const std::string& commit) { return std::pair(commit != main, commit); });
  return commits;
}

std::vector<std::string> CachedRepo::files(const std::string& commit) const {
  std::vector<std::string> files;
  for (const fs::path& path : files_under(snapshot(commit))) files.push_back(path.lexically_relative(snapshot(commit)));
  return files;
}

std::vector<CachedRepo::Partial> CachedRepo::partials() const {
  std::vector<Partial> partials;
  for (const fs::path& path : files_under(root_ / ".tarn")) {
    partials.push_back({path.lexically_relative(root_ / ".tarn").replace_extension().replace_extension(), path});
  }
  return partials;
}

void CachedRepo::link(const std::string& commit, const std::string& file, const std::string& hash) const {
  const fs::path link = snapshot(commit) / file;
  fs::create_directories(link.parent_path());
  if (fs::is_symlink(link) && !fs::exists(link)) fs::remove(link);
  const fs::path target = blob(hash).lexically_relative(link.parent_path());
  // Another process may just have made it.
  if (symlink(target.c_str(), link.c_str()) != 0 && errno != EEXIST) throw cannot_write_cache(link, errno);
}

// A cache that cannot be written to is still good for reading, so this may fail.
void CachedRepo::mark_absent(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  fs::create_directories(root_ / ".no_exist" / commit, ignored);
  std::ofstream(root_ / ".no_exist" / commit / file).close();
}

bool CachedRepo::has_folder(const std::string& commit, Need need) const {
  const fs::path folder = snapshot(commit);
  if (need == Need::kVocabulary) return has_hf_vocabulary(folder);
  return fs::exists(folder / "config.json") && has_all(folder, safetensors_shards(folder));
}

bool CachedRepo::has_small_files(const std::string& commit) const {
  const auto is_here = [&](const std::string& file) { return fs::exists(snapshot(commit) / file); };
  const Json tree = Json::parse(std::ifstream(root_ / "trees" / (commit + ".json")), nullptr, false);
  const Json& listed = member(tree, "files");
  return std::ranges::all_of(small_files(is_here("tokenizer.json")), [&](const std::string& file) {
    return is_here(file) || fs::exists(root_ / ".no_exist" / commit / file) ||
           (listed.is_object() && !listed.contains(file));
  });
}

std::vector<fs::path> CachedRepo::with_their_blobs(std::vector<Path> links) const {
  std::set<fs::path> blobs;
  for (const fs::path& link : links) {
    const fs::path target = target_of(link);
    if (target.parent_path() == (root_ / "blobs").lexically_normal()) blobs.insert(target);
  }
  for (const fs::path& other : files_under(root_ / "snapshots")) {
    if (!contains(links, other)) blobs.erase(target_of(other));
  }
  links.insert(links.end(), blobs.begin(), blobs.end());
  return links;
}

void CachedRepo::remove(const std::vector<Path>& paths) const {
  for (const fs::path& path : paths) fs::remove(path);
  for (const std::string& commit : commits()) {
    if (files(commit).empty()) forget(commit);
  }
  remove_if_empty();
}

void CachedRepo::remove_if_empty() const {
  const auto is_empty = [&](const char* part) { return files_under(root_ / part).empty(); };
  if (is_empty("snapshots") && is_empty("blobs") && is_empty(".tarn") && fs::is_directory(fs::symlink_status(root_)))
    remove_all();
}

void CachedRepo::remove_all() const {
  fs::remove_all(root_);
  std::error_code ignored;
  fs::remove_all(locks(), ignored);
}

// huggingface_hub takes a repository for corrupt if one of its refs has no snapshot.
void CachedRepo::forget(const std::string& commit) const {
  for (const fs::path& ref : files_under(root_ / "refs")) {
    if (read_ref(ref) == commit) fs::remove(ref);
  }
  fs::remove_all(snapshot(commit));
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, ignored)) {
    if (!fs::is_directory(entry.symlink_status())) files.push_back(entry.path());
  }
  return files;
}

bool has_all(const fs::path& folder, const std::vector<std::string>& files) {
  return !files.empty() &&
         std::ranges::all_of(files, [&](const std::string& file) { return fs::exists(folder / file); });
}

Index size_of(const fs::path& file) {
  std::error_code failure;
  const std::uintmax_t size = fs::file_size(file, failure);
  return failure ? 0 : static_cast<Index>(size);
}

Error cannot_write_cache(const fs::path& path, int error_number) {
  if (error_number == ENOSPC || error_number == EDQUOT) {
    return Error(fmt::format("the disk of {} is full", hub_cache_folder().string()),
                 "free some space and run this again, which resumes, or set HF_HOME to another disk");
  }
  return Error(fmt::format("cannot write {}: {}", path.string(), describe_errno(error_number)),
               "check its permissions, or set HF_HOME to another folder");
}

}  // namespace tarn
