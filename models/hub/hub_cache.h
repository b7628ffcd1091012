#pragma once

#include <filesystem>

#include "core/basics.h"
#include "core/error.h"
#include "models/hub/hub.h"

namespace tarn {

// One repository's place in the cache. All but the last of these are huggingface_hub's:
//   blobs/HASH                   the bytes of a file
//   snapshots/COMMIT/FILE        a link to its blob
//   refs/main                    the commit in use
//   .no_exist/COMMIT/FILE        empty: the commit has no such file
//   trees/COMMIT.json            all the files of the commit; tarn only reads it
//   .tarn/FILE.HASH.incomplete   the start of a download
class CachedRepo {
 public:
  using Path = std::filesystem::path;

  struct Partial {
    std::string file;
    Path path;
  };

  explicit CachedRepo(const HubName& name);

  // The name that a folder in the cache stands for, if it is a model's.
  static std::optional<HubName> name_of(const Path& folder);

  const Path& root() const { return root_; }
  Path snapshot(const std::string& commit) const { return root_ / "snapshots" / commit; }
  Path blob(const std::string& hash) const { return root_ / "blobs" / hash; }
  Path lock(const std::string& hash) const { return locks() / (hash + ".lock"); }
  Path partial(const std::string& file, const std::string& hash) const;

  // Empty if there is none.
  std::string main_commit() const;
  void set_main_commit(const std::string& commit) const;

  // The main one first.
  std::vector<std::string> commits() const;
  std::vector<std::string> files(const std::string& commit) const;
  std::vector<Partial> partials() const;

  void link(const std::string& commit, const std::string& file, const std::string& hash) const;
  void mark_absent(const std::string& commit, const std::string& file) const;

  // Whether a snapshot is a folder with the weights, or the tokenizer, that is needed.
  bool has_folder(const std::string& commit, Need need) const;

  // Whether each of the small files is here, or is known not to exist.
  bool has_small_files(const std::string& commit) const;

  // These files of snapshots, and the blobs that nothing else links to.
  std::vector<Path> with_their_blobs(std::vector<Path> links) const;

  // Also removes the snapshots that are left empty, or the whole repository if it is.
  void remove(const std::vector<Path>& paths) const;
  void remove_if_empty() const;
  void remove_all() const;

 private:
  Path locks() const { return root_.parent_path() / ".locks" / root_.filename(); }
  void forget(const std::string& commit) const;

  Path root_;
};

// Everything but folders, at any depth. Links are not followed.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder);

// False for no files.
bool has_all(const std::filesystem::path& folder, const std::vector<std::string>& files);

// Through any links, and zero if there is no such file.
Index size_of(const std::filesystem::path& file);

Error cannot_write_cache(const std::filesystem::path& path, int error_number);

}  // namespace tarn
