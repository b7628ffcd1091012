#pragma once

#include <filesystem>

#include "models/checkpoint/checkpoint.h"

namespace tarn {

// Adds a LoRA, from a PEFT folder or a GGUF, to a checked model. Its name is the folder's, or the file's stem.
void add_adapter(const std::filesystem::path& path, double scale, Checkpoint& checkpoint);

}  // namespace tarn
