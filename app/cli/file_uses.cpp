#include "app/cli/file_uses.h"

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "alloc/memory/registry.h"
#include "core/error.h"
#include "core/os/atomic_file.h"
#include "models/hub/ollama_store.h"
#include "models/io/open.h"

namespace tarn::cli {
namespace {

struct FileUse {
  std::string user;
  std::string path;

  bool operator<(const FileUse& other) const { return std::tie(user, path) < std::tie(other.user, other.path); }
};

// A process runs one command, and only its main thread comes here.
std::set<FileUse> noted_files;
std::set<FileUse> claimed_files;

// One that does not exist yet is known only by its path.
bool is_one_regular_file(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code failure;
  if (fs::exists(a, failure)) return fs::is_regular_file(a, failure) && fs::equivalent(a, b, failure);
  const auto whole = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(behind_links(path), failure), failure);
  };
  return !whole(a).empty() && whole(a) == whole(b);
}

std::string describe_user(const std::string& user) {
  const std::map<std::string, std::string> known = {
      {"--model", "the model itself"}, {"--input", "the input itself"}, {"SHARD", "one of the shards"}};
  if (known.contains(user)) return known.at(user);
  return user.starts_with('-') ? "also the file of " + user : user;
}

void refuse_if_shared(const FileUse& output, const FileUse& other) {
  if (output.user == other.user || !is_one_regular_file(output.path, other.path)) return;
  throw Error(At(output.path),
              fmt::format("this is {}, which would be overwritten by {}", describe_user(other.user), output.user),
              "give each a file of its own");
}

}  // namespace

void note_file(const std::string& user, const std::string& path) {
  const FileUse use = {user, path};
  for (const FileUse& output : claimed_files) refuse_if_shared(output, use);
  noted_files.insert(use);
}

void note_model_files(const std::string& user, const std::string& path) {
  for (const std::string& file : model_files(path)) note_file(user, file);
}

void note_plugin(const std::string& allocator) {
  if (const std::optional<std::string> path = plugin_path(allocator)) note_file("--allocator", *path);
}

void claim_output(const std::string& user, const std::string& path) {
  if (path == "-") claim_output(user, "/dev/stdout");
  if (is_in_ollama_store(path))
    throw Error(At(path), "this is among Ollama's files, where tarn never writes", "choose another path");
  const FileUse output = {user, path};
  for (const FileUse& other : noted_files) refuse_if_shared(output, other);
  noted_files.insert(output);
  claimed_files.insert(output);
}

}  // namespace tarn::cli
