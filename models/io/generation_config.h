#pragma once

#include "models/io/gguf/gguf_header.h"
#include "models/text/chat/generation_config.h"
#include "models/text/tokenizer/vocabulary.h"

namespace tarn {

// From a GGUF file or a Hugging Face folder.
GenerationConfig read_generation_config(const std::string& path, const Vocabulary& vocabulary);

// With the ids of the special tokens.
void export_generation_config(const GenerationConfig& conventions, const Vocabulary& vocabulary, GgufHeader& header);

}  // namespace tarn
