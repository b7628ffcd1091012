#pragma once

#include <map>

#include "models/hub/http.h"
#include "models/hub/hub_files.h"

namespace tarn {

struct RemoteFile {
  std::string name;  // its path in the repository
  std::string hash;  // the SHA-256 of a file in Git LFS, and else git's own SHA-1
  Index size = 0;
};

// One commit of a repository on the hub. The hub's refusals become Errors.
class RemoteRepo {
 public:
  // At the newest commit, if `commit` is empty. Requests that fail are retried for `retry_seconds`.
  RemoteRepo(const HubName& name, std::string commit, double retry_seconds);

  const std::string& commit() const { return commit_; }
  double retry_seconds() const { return retry_seconds_; }
  std::vector<std::string> names() const;
  bool has(std::string_view name) const { return files_.contains(name); }

  // Throws if it is not there, or not open to this user.
  const RemoteFile& file(const std::string& name) const;

  // One attempt, which may throw a TransientError.
  void read(const RemoteFile& file, Index first_byte, BodyReceiver on_data) const;

 private:
  std::string id_;
  std::string commit_;
  double retry_seconds_;
  std::map<std::string, RemoteFile, std::less<>> files_;
};

}  // namespace tarn
