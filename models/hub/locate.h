#pragma once

#include <string>

#include "models/hub/hub.h"
#include "models/hub/ollama_model.h"

namespace tarn {

struct ModelLocation {
  std::string path;  // of a file or a folder
  std::optional<OllamaModel> ollama = {};
};

// What a model's name means, downloaded if need be. A path that exists wins over any other name.
ModelLocation locate_model(const std::string& name, Need need, DownloadProgress progress);

}  // namespace tarn
