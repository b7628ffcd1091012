#pragma once

#include "models/io/gguf/gguf_file.h"

namespace tarn {

// Opens a model's GGUF file. If Ollama wrote it, its keys and tensors appear as llama.cpp's converter would have
// written them, or it is refused. Any other file appears as it is. This reads only the header.
GgufFile open_in_usual_layout(const std::string& path);

}  // namespace tarn
