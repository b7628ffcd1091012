#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/hub/hub.h"
#include "models/text/tokenizer/vocabulary.h"

// The way in to every format.
namespace tarn {

// The file or folder that a model's name means, downloaded if need be. A path that exists wins over a hub name.
std::string locate_model(const std::string& name, Need need, DownloadProgress progress);

// Checked, so that loading it can fail only for lack of memory.
Checkpoint open_checkpoint(const std::string& path);

// A folder may lack one, and still score ids.
bool has_vocabulary(const std::string& path);
Vocabulary open_vocabulary(const std::string& path);

}  // namespace tarn
