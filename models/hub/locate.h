#pragma once

#include <string>

#include "models/hub/hub.h"

namespace tarn {

// The file or folder that a model's name means, downloaded if need be. A path that exists wins over a hub name.
std::string locate_model(const std::string& name, Need need, DownloadProgress progress);

}  // namespace tarn
