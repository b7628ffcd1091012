#pragma once

#include <filesystem>

#include "core/basics.h"
#include "models/hub/hub_files.h"

// The models that are in the cache, and those that Ollama has.
namespace tarn {

struct CachedModel {
  enum class State {
    kReady,
    kUnchecked,  // a folder from another tool, which may have left small files out
    kUnfinished,
    kOtherRevision,  // whole, but only its path leads to it
  };

  std::string name;  // as a user gives it
  State state;
  Index bytes;
  std::filesystem::path path;
};

// The cache's and then Ollama's, each in order of name. What tarn cannot run is left out.
std::vector<CachedModel> list_cached_models();

// One GGUF, in all its revisions, or without a quantization the whole repository. Returns the bytes freed.
Index remove_cached_model(const HubName& name);

}  // namespace tarn
