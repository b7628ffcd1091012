#pragma once

#include <string>

#include "core/basics.h"

namespace tarn::batch {

// Requests are assigned round-robin, so that shards are alike even where a file is sorted by length.
struct Shard {
  Index index = 0;
  Index count = 1;

  // "I/N", or "slurm". Throws a UsageError.
  static Shard parse(const std::string& text);

  bool has(Index request) const { return request % count == index; }
};

}  // namespace tarn::batch
