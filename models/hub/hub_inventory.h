#pragma once

#include <filesystem>

#include "core/basics.h"
#include "models/hub/hub_files.h"

// The models that are in the cache.
namespace tarn {

struct CachedModel {
  enum class State {
    kReady,
    kUnchecked,  // a folder from another tool, which may have left small files out
    kUnfinished,
    kOtherRevision,  // whole, but only its path leads to it
  };

  HubName name;
  State state;
  Index bytes;
  std::filesystem::path path;
};

// In order of name. What tarn cannot run is left out.
std::vector<CachedModel> list_cached_models();

// One GGUF, in all its revisions, or without a quantization the whole repository. Returns the bytes freed.
Index remove_cached_model(const HubName& name);

}  // namespace tarn
