#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/error.h"

// The folders where Ollama keeps its models, which tarn only reads:
//   manifests/HOST/NAMESPACE/MODEL/TAG   JSON that lists a model's layers
//   blobs/sha256-HASH                    the bytes of a layer
namespace tarn {

// As in ollama:gemma3:4b.
bool is_ollama_name(std::string_view name);

struct OllamaManifest {
  std::string name;  // with "ollama:", and as short as `ollama list` has it
  std::filesystem::path path;
  std::filesystem::path store;
};

struct OllamaManifests {
  std::vector<OllamaManifest> found;  // by name; of two stores that have one name, the first wins
  std::vector<Error> unreadable;      // folders that may hold more
};

OllamaManifests list_ollama_manifests();

// Of ollama:[[HOST/]NAMESPACE/]MODEL[:TAG], in any case. Throws if there is none.
OllamaManifest find_ollama_manifest(std::string_view name);

// Whether this path, which need not exist, leads into a store's manifests or blobs.
bool is_in_ollama_store(const std::filesystem::path& path);

}  // namespace tarn
