#pragma once

#include "models/text/chat/generation_config.h"
#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

// From a GGUF file or a Hugging Face folder.
GenerationConfig read_generation_config(const std::string& path, const Vocabulary& vocabulary);

}  // namespace tarn
