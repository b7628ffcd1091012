#pragma once

#include <filesystem>

#include "core/basics.h"
#include "core/function_ref.h"
#include "models/hub/hub_files.h"

namespace tarn {

enum class Need { kVocabulary, kWholeModel };

// `done` equals `total` when a transfer is over, even one that broke off, so that a bar can make way for a message.
using DownloadProgress = FunctionRef<void(std::string_view file, Index done, Index total)>;

// The folder or the GGUF file of a model, in the cache that huggingface_hub uses too. The network is touched only if
// something is missing there.
std::filesystem::path fetch_from_hub(const HubName& name, Need need, DownloadProgress progress);

// The same for a whole model, at the hub's newest revision. If it fails, the older one stays in use.
std::filesystem::path update_from_hub(const HubName& name, DownloadProgress progress);

}  // namespace tarn
