#pragma once

#include "app/cli/flags.h"
#include "app/http/access.h"
#include "app/http/connection.h"

namespace tarn::serve {

// Where to listen, for whom, and within what limits.
struct ServerFlags {
  void define(const cli::Flags& flags);
  // After parsing: reads the environment, and lowers what the process cannot have.
  void settle();

  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> alias;
  http::AccessPolicy access;
  http::Limits limits;
  Index max_queue = 256;
  std::optional<std::string> cache_dir;
  Index cache_dir_limit = 8192 * kMiB;
  bool logs_requests = false;

 private:
  void define_access(const cli::Flags& flags);
  void define_limits(const cli::Flags& flags);
};

}  // namespace tarn::serve
