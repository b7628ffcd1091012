#pragma once

#include <string>

#include "core/hash/checksum.h"
#include "models/runtime/cache/kv_cache.h"

namespace tarn {

// A prompt cache on disk: the full KV blocks of one sequence. It only saves time, so a damaged file is ignored from
// the damage on.
//
// After a line of text come the blocks, each with its tokens and a checksum of the file up to there, which starts from
// `identity`. So a save need only append, and a torn one leaves a shorter prefix.
class PromptCacheFile {
 public:
  // `identity` covers all that shapes a block besides its tokens.
  PromptCacheFile(std::string path, Checksum identity) : path_(std::move(path)), sums_{identity} {}

  // Adds the file's blocks to the prefix cache, as far as they are intact. Returns how many tokens they hold.
  Index load(KvCache& cache);

  // Makes the file hold as much of these tokens as the cache does. Throws if it cannot be written.
  void save(KvCache& cache, std::span<const Token> tokens);

 private:
  std::string path_;
  std::vector<Token> tokens_;   // that the file is known to hold
  std::vector<Checksum> sums_;  // before each of their blocks, and after the last
};

}  // namespace tarn
